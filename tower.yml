reports:
  "report.html":
    display: "isoweave report"
  "**/summary.json":
    display: "Summary of a sample"
    mimeType: "text/plain"
  "**/fusions.tsv":
    display: "Fusions"
  "**/differential.tsv":
    display: "Splicing differences"
  "**/switches.tsv":
    display: "Isoform switches"
  "**/gene_counts.tsv":
    display: "Gene counts"
