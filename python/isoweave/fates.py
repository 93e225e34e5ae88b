"""What became of a cDNA. A read with several takes the first of their fates in this order."""

from enum import IntEnum


class Fate(IntEnum):
    COUNTED = 0
    EMPTY_DROPLET = 1
    ANTISENSE = 2
    INTERGENIC = 3
    UNALIGNED = 4
    ALIGNER_FAILED = 5
    BARCODE_AMBIGUOUS = 6
    BARCODE_UNKNOWN = 7
    OTHER_SAMPLE = 8
    INDEX_UNKNOWN = 9
    MISORDERED = 10
    TOO_SHORT = 11
    R1_R1 = 12
    TSO_TSO = 13
    NO_BARCODE_ADAPTER = 14
    NO_ADAPTER = 15
    TOO_LONG = 16


# Of a cDNA that a later stage has yet to judge.
PENDING = 255
FATE_NAMES = [fate.name.lower() for fate in Fate]
