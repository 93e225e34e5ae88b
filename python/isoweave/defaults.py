"""Values that the library and the command line share. This module imports no library, so that help stays quick."""

from enum import StrEnum

EQUAL, LEARNED = "equal", "learned"  # weights of long and short reads
READ_LENGTH = 150  # for K-values
LONGEST_FRAGMENT = 1000  # of short reads
ASSEMBLY_HEADER = b"# Assembled by isoweave\n"


class Basis(StrEnum):
    """The counts on which cells are clustered."""

    GENES = "genes"
    ISOFORMS = "isoforms"
