"""From raw reads to oriented cDNAs with a cell barcode and a UMI."""
