include { option } from './shell'

// Each task writes under `results/` the paths that its files are to have in the output folder. Files are
// published one by one where two tasks write to one folder.

process ABUNDANCES {
    publishDir params.outdir, mode: 'copy', saveAs: { name -> name.startsWith('results/') ? name - 'results/' : null }

    input:
    tuple val(meta), path(reads, stageAs: 'pooled')
    path catalogue

    output:
    tuple val(meta), path('results/**', type: 'file'), emit: files
    path 'copy', emit: folder

    script:
    """
    isoweave stage abundances --reads pooled --catalogue catalogue ${option('sample', meta.name)} \\
        ${option('out', "results/${meta.name}")}
    cp -R results copy
    """
}

process MATRICES {
    publishDir params.outdir, mode: 'copy', saveAs: { name -> "${meta.name}/${name - 'sample/'}" }

    input:
    tuple val(meta), path(counted), path(library, stageAs: 'library'), path(droplets)
    path catalogue

    output:
    tuple val(meta), path('sample/**', type: 'file', arity: '0..*'), emit: files
    tuple val(meta), path('sample/genes.h5ad'), path('sample/isoforms.h5ad'), emit: cells, optional: true

    script:
    """
    isoweave stage matrices --counted counted --catalogue catalogue --library library --droplets ${droplets} --out sample
    """
}

process BAM_PIECE {
    input:
    tuple val(meta), val(piece), val(pieces), path(alignments, stageAs: 'alignments/*'), path(places, stageAs: 'places/*'), path(counted), path(library, stageAs: 'library'), path(droplets)
    path catalogue
    path index, stageAs: 'index'
    val bam

    output:
    tuple val(meta), path('pieces/*.bam')

    script:
    """
    isoweave stage bam-piece --alignments alignments --places places --counted counted --catalogue catalogue \\
        --index index --library library --droplets ${droplets} --bam ${bam} --piece ${piece} --pieces ${pieces} --out pieces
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

process FUSIONS {
    publishDir params.outdir, mode: 'copy', saveAs: { name -> name.startsWith('results/') ? name - 'results/' : null }

    input:
    tuple val(meta), path(chimeras, stageAs: 'chimeras/*'), path(counted), path(library, stageAs: 'library'), path(droplets)
    path catalogue
    path index, stageAs: 'index'

    output:
    tuple val(meta), path('results/**', type: 'file'), emit: files
    path 'copy', emit: folder

    script:
    """
    isoweave stage fusions --chimeras chimeras --counted counted --catalogue catalogue --index index \\
        --library library --droplets ${droplets} ${option('out', "results/${meta.name}")}
    cp -R results copy
    """
}

process SUMMARY {
    publishDir params.outdir, mode: 'copy', saveAs: { name -> name - 'results/' }

    input:
    tuple val(meta), path(ledgers, stageAs: 'ledgers/*'), path(members, stageAs: 'members/*'), path(counted), path(library, stageAs: 'library'), path(droplets)
    path catalogue
    path index, stageAs: 'index'

    output:
    path 'results/*/*'

    script:
    """
    isoweave stage summary --ledgers ledgers --members members --counted counted --catalogue catalogue \\
        --index index --library library --droplets ${droplets} ${option('out', "results/${meta.name}")}
    """
}

process COMBINE {
    publishDir params.outdir, mode: 'copy'

    input:
    path samples, stageAs: 'samples/?/*'
    path design

    output:
    path 'combined/*'

    script:
    """
    mkdir all
    cp -RL samples/*/*/* all
    isoweave stage combine --samples all --design ${design} --out combined
    """
}

process TRANSCRIPTS {
    publishDir params.outdir, mode: 'copy'

    input:
    path catalogue
    path index, stageAs: 'index'

    output:
    path '{catalogue.gtf,catalogue.tsv,transcripts.fa,proteins.fa}'

    script:
    """
    isoweave stage transcripts --catalogue catalogue --index index --out .
    """
}
