include { fileOption ; written } from './shell'
include { byName ; located ; namesIn ; parsed ; realAddress ; staged ; survey ; withoutAligner } from './files'

process SIMULATE {
    label 'small'

    output:
    path 'library'

    script:
    """
    isoweave simulate --outdir library
    """
}

process CHECK {
    label 'small'
    cache false

    input:
    tuple val(launch), path(sheet, stageAs: 'sheet/*')

    output:
    stdout

    script:
    """
    ${written('launch.json', launch)}
    isoweave stage check --launch launch.json ${fileOption('sheet', sheet)}
    """
}

process PLAN {
    label 'small'

    input:
    tuple val(launch), path(sheet, stageAs: 'sheet/*')
    val found

    output:
    stdout

    script:
    """
    ${written('launch.json', launch)}
    ${written('survey.json', found)}
    isoweave stage plan --launch launch.json --survey survey.json ${fileOption('sheet', sheet)}
    """
}

process INDEX {
    label 'indexing'
    ext meta: { meta }

    input:
    tuple val(meta), path(fasta, stageAs: 'fasta/*'), path(gtf, stageAs: 'gtf/*')

    output:
    path 'index/*'

    script:
    """
    isoweave stage index --fasta fasta/* ${fileOption('gtf', gtf)} --threads ${task.cpus} --out index
    """
}

process CHECK_INDEX {
    label 'small'

    input:
    tuple path(manifest, stageAs: 'index/*'), path(fasta, stageAs: 'fasta/*'), path(gtf, stageAs: 'gtf/*')

    output:
    val true

    script:
    """
    isoweave stage check-index --index index ${fileOption('fasta', fasta)} ${fileOption('gtf', gtf)}
    """
}

process CHECK_WEIGHTS {
    label 'small'

    input:
    path model, stageAs: 'model/*'

    script:
    """
    isoweave stage check-weights --model model/*
    """
}

process KNOWN_FUSIONS {
    label 'small'

    input:
    path pairs, stageAs: 'pairs/*'
    path index, stageAs: 'index/*'

    output:
    path 'wanted.arrow'

    script:
    """
    isoweave stage known-fusions --pairs pairs/* --index index --out wanted.arrow
    """
}

// Results of an earlier run would pass for this one's. One that is an input stays.
def clearResults(plan, found) {
    def outdir = located(plan.outdir)
    def inputs = found.files.values().collect { own -> own[0] }
    def earlier = outdir.resolve('run.json').exists() ? plan.results.collect { name -> outdir.resolve(name) } : []
    earlier.findAll { path -> path.exists() && !inputs.contains(realAddress(path)) }.each { path -> path.delete() }
    return plan
}

workflow SETUP {
    take:
    launch // the parameters, and how Nextflow was called; see run/plan.py

    main:
    def simulated = ['reads': 'reads.fastq.gz', 'fasta': 'genome.fa', 'gtf': 'genes.gtf']
    def given = launch.params.findAll { _name, value -> value }
    if (given.simulate?.toBoolean() && !['input', 'reads', 'short_1', 'short_bam'].any { name -> given[name] }) {
        given_ch = SIMULATE().map { library -> given + simulated.collectEntries { name, own -> [name, library.resolve(own).toUriString()] } }
    }
    else {
        given_ch = channel.value(given)
    }
    launch_ch = given_ch.map { own -> [groovy.json.JsonOutput.toJson(launch + [params: own]), staged(own.input)] }
    found_ch = CHECK(launch_ch).map { addresses -> groovy.json.JsonOutput.toJson(survey(parsed(addresses))) }
    plan_ch = PLAN(launch_ch, found_ch).combine(found_ch).map { plan, found -> clearResults(parsed(plan), parsed(found)) }.first()

    if (given.index) {
        sources_ch = plan_ch.map { plan -> [plan.index + '/isoweave-index.json', plan.fasta, plan.gtf].collect { own -> staged(own) } }
        index_ch = CHECK_INDEX(sources_ch).map { _checked -> namesIn(located(given.index)).collect { name -> staged("${given.index}/${name}") } }
    }
    else {
        index_ch = INDEX(plan_ch.map { plan -> [[genome_gb: plan.meta.genome_gb], staged(plan.fasta), staged(plan.gtf)] })
    }
    index_ch = index_ch.map { files -> byName(files) }
    CHECK_WEIGHTS(plan_ch.flatMap { plan -> plan.weights_file ? [staged(plan.weights_file)] : [] })
    KNOWN_FUSIONS(plan_ch.flatMap { plan -> plan.known_fusions ? [staged(plan.known_fusions)] : [] }, withoutAligner(index_ch))

    wanted_ch = KNOWN_FUSIONS.out.toList()

    emit:
    plan_ch
    index_ch
    wanted_ch
}
