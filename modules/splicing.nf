include { option } from './shell'

process CLUSTER {
    publishDir params.outdir, mode: 'copy', pattern: 'combined/*'

    input:
    tuple path(genes, stageAs: 'samples/?/genes.h5ad'), path(isoforms, stageAs: 'samples/?/isoforms.h5ad')
    path design
    val basis

    output:
    path 'cells.parquet', emit: cells
    path 'combined/*', emit: files

    script:
    """
    isoweave stage cluster samples/* --design ${design} ${option('cluster-on', basis)} --cells cells.parquet --out combined
    """
}

process TALLY {
    input:
    tuple val(block), val(blocks)
    path shown, stageAs: 'shown/sample?'
    path catalogue
    path manifest, stageAs: 'index/*'

    output:
    path 'tallies/*'

    script:
    """
    isoweave stage tally --shown shown --catalogue catalogue --index index --block ${block} --blocks ${blocks} --out tallies
    """
}

process SPLICING {
    tag "${meta.name}"
    publishDir params.outdir, mode: 'copy', saveAs: { name -> "${meta.name}/${name}" }

    input:
    val meta
    path tallies, stageAs: 'tallies/*'
    path cells
    path design

    output:
    path 'splicing', emit: folder

    script:
    """
    isoweave stage splicing --tallies tallies --cells ${cells} --design ${design} ${option('sample', meta.name)} \\
        --threads ${task.cpus} --out splicing
    """
}

process CONDITIONS {
    publishDir params.outdir, mode: 'copy'

    input:
    path samples, stageAs: 'samples/?/splicing'
    path cells
    path design

    output:
    path 'combined/*'

    script:
    """
    isoweave stage conditions samples/*/splicing --cells ${cells} --design ${design} --threads ${task.cpus} --out combined
    """
}
