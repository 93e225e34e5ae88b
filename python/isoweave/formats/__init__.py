"""Reading and writing other people's file formats."""
