// A small simulated library, made once for each run of the tests, and what is true of it.
class Library {
    @Lazy
    static volatile File folder = {
        def made = new File('.nf-test/library').absoluteFile
        made.deleteDir()
        def command = ['bin/isoweave', 'simulate', '--outdir', made, '--reads', 6000, '--cells', 20, '--genes', 30, '--fusions', 2, '--seed', 5]
        assert new ProcessBuilder(command*.toString()).inheritIO().start().waitFor() == 0
        made
    }()

    static Map options(outdir) {
        [reads: "$folder/reads.fastq.gz", fasta: "$folder/genome.fa", gtf: "$folder/genes.gtf", outdir: outdir, chunk_mb: 4, shards: 2]
            .collectEntries { name, value -> [name, value.toString()] }
    }

    static int reads() {
        new java.util.zip.GZIPInputStream(new FileInputStream("$folder/reads.fastq.gz")).readLines().size() / 4
    }

    static List<Map> rows(file) {
        def lines = new File(file.toString()).readLines()*.split('\t', -1)
        lines.tail().collect { fields -> [lines.head(), fields].transpose().collectEntries() }
    }

    // The rows of a Parquet file that one stage hands to the next.
    static List<Map> stored(file) {
        def script = 'import sys, polars; print(polars.read_parquet(sys.argv[1]).write_json())'
        new groovy.json.JsonSlurper().parseText([System.getenv('ISOWEAVE_PYTHON') ?: 'python3', '-c', script, file.toString()].execute().text)
    }

    static List<Map> truth(String table) {
        rows("$folder/truth/${table}.tsv")
    }

    static Set fusedGenes(List<Map> fusions) {
        fusions.collect { row -> [row.left_gene, row.right_gene] }.toSet()
    }
}
