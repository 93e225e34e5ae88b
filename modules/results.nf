include { option } from './shell'

// Each task writes under `results/` the paths that its files are to have in the output folder.

process MATRICES {
    publishDir params.outdir, mode: 'copy', saveAs: { name -> name - 'results/' }

    input:
    tuple val(meta), path(counted), path(library, stageAs: 'library'), path(droplets)
    path index, stageAs: 'index'

    output:
    tuple val(meta), path('results/*/*')

    script:
    """
    isoweave stage matrices --counted counted --index index --library library --droplets ${droplets} \\
        ${option('out', "results/${meta.name}")}
    """
}

process BAM_PIECE {
    input:
    tuple val(meta), val(piece), val(pieces), path(alignments, stageAs: 'alignments/*'), path(places, stageAs: 'places/*'), path(counted), path(library, stageAs: 'library'), path(droplets)
    path index, stageAs: 'index'
    val bam

    output:
    tuple val(meta), path('pieces/*.bam')

    script:
    """
    isoweave stage bam-piece --alignments alignments --places places --counted counted --index index \\
        --library library --droplets ${droplets} --bam ${bam} --piece ${piece} --pieces ${pieces} --out pieces
    """
}

process BAM {
    publishDir params.outdir, mode: 'copy', saveAs: { name -> name - 'results/' }

    input:
    tuple val(meta), path(pieces, stageAs: 'pieces/*'), path(counted)
    val bam

    output:
    tuple val(meta), path('results/*/*')

    script:
    """
    isoweave stage bam --pieces pieces --counted counted --bam ${bam} ${option('out', "results/${meta.name}")}
    """
}

process SUMMARY {
    publishDir params.outdir, mode: 'copy', saveAs: { name -> name - 'results/' }

    input:
    tuple val(meta), path(ledgers, stageAs: 'ledgers/*'), path(members, stageAs: 'members/*'), path(counted), path(library, stageAs: 'library'), path(droplets)
    path index, stageAs: 'index'

    output:
    path 'results/*/*'

    script:
    """
    isoweave stage summary --ledgers ledgers --members members --counted counted --index index --library library \\
        --droplets ${droplets} ${option('out', "results/${meta.name}")}
    """
}

process CATALOGUE {
    publishDir params.outdir, mode: 'copy'

    input:
    path index, stageAs: 'index'

    output:
    path 'catalogue.gtf'

    script:
    """
    isoweave stage catalogue --index index --out .
    """
}
