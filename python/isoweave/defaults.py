"""Values that the library and the command line share. This module imports nothing, so that help stays quick."""

EQUAL, LEARNED = "equal", "learned"  # weights of long and short reads
READ_LENGTH = 150  # for K-values
