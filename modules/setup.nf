include { fileOption ; option } from './shell'

process SIMULATE {
    output:
    path 'library'

    script:
    """
    isoweave simulate --outdir library
    """
}

process PLAN {
    input:
    path sheet, stageAs: 'sheet/*'
    val given

    output:
    path 'samples.json', emit: samples
    path 'design.json', emit: design

    script:
    def options = given.collect { name, value -> option(name, value) }.join(' ')
    """
    isoweave stage plan ${fileOption('sheet', sheet)} ${options} --out samples.json --design design.json
    """
}

process INDEX {
    input:
    path fasta, stageAs: 'fasta/*'
    path gtf, stageAs: 'gtf/*'

    output:
    path 'index'

    script:
    """
    isoweave stage index --fasta fasta/* ${fileOption('gtf', gtf)} --threads ${task.cpus} --out index
    """
}

process CHECK_INDEX {
    input:
    path index, stageAs: 'index'
    path fasta, stageAs: 'fasta/*'
    path gtf, stageAs: 'gtf/*'

    output:
    val true

    script:
    """
    isoweave stage check-index --index index ${fileOption('fasta', fasta)} ${fileOption('gtf', gtf)}
    """
}

process KNOWN_FUSIONS {
    input:
    path pairs, stageAs: 'pairs/*'
    path index, stageAs: 'index'

    output:
    path 'wanted.arrow'

    script:
    """
    isoweave stage known-fusions --pairs pairs/* --index index --out wanted.arrow
    """
}
