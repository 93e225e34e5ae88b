// Gives a module's test the real output of the modules before it.
class Modules {
    // The channels that each module takes, in order, and the module that emits each.
    static final Map<String, String> TAKES = [
        DEMUX: 'SETUP.plan SETUP.index',
        MOLECULES: 'SETUP.plan SETUP.index DEMUX.samples DEMUX.shards DEMUX.routed',
        CATALOGUE: 'SETUP.plan SETUP.index SETUP.wanted MOLECULES.molecules MOLECULES.evidence MOLECULES.blocks',
        COUNTS: 'SETUP.plan SETUP.index CATALOGUE.catalogue DEMUX.samples MOLECULES.molecules',
        SAMPLES: 'SETUP.plan SETUP.index CATALOGUE.catalogue DEMUX.samples DEMUX.shards DEMUX.ledgers MOLECULES.molecules ' +
            'MOLECULES.members MOLECULES.alignments COUNTS.places COUNTS.counted COUNTS.pooled',
        SPLICING: 'SETUP.plan SETUP.index CATALOGUE.catalogue MOLECULES.blocks DEMUX.samples COUNTS.counted SAMPLES.cells',
        RESULTS: 'SETUP.plan SETUP.index CATALOGUE.catalogue CATALOGUE.assembled MOLECULES.blocks COUNTS.counted ' +
            'SAMPLES.tables SAMPLES.summaries SAMPLES.done',
    ]

    static String launch(Map options) {
        "input[0] = [params: ${options.inspect()}, version: workflow.manifest.version, command: '', words: [], home: '/']"
    }

    // Call it in `when`, with the test's context. The modules before this one are run first.
    static void feed(context, String module, Map more = [:]) {
        def options = Library.options(context.outputDir) + more
        context.params.outdir = options.outdir
        def inputs = { name ->
            name == 'SETUP' ? launch(options) : TAKES[name].tokenize().indexed().collect { at, own -> "input[$at] = ${own.replace('.', '.out.')}_ch" }.join('\n')
        }
        (['SETUP'] + TAKES.keySet()).takeWhile { name -> name != module }.each { name ->
            context.run(name) {
                script "modules/${name.toLowerCase()}.nf"
                workflow { inputs(name) }
            }
        }
        context.workflow { inputs(module) }
    }
}
