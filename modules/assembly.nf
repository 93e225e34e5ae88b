include { fileOption ; option } from './shell'

process DIGEST {
    tag "${meta.name}"

    input:
    tuple val(meta), val(number), path(first, stageAs: 'first/*'), path(second, stageAs: 'second/*'), path(bam, stageAs: 'bam/*')
    path index, stageAs: 'index'

    output:
    path 'digest'

    script:
    """
    isoweave stage digest ${fileOption('first', first)} ${fileOption('second', second)} ${fileOption('bam', bam)} \\
        ${option('sample', meta.name)} --index index --threads ${task.cpus} --out digest
    """
}

process ASSEMBLE {
    input:
    val block
    val blocks
    path digests, stageAs: 'digests/lane?'
    path discoveries, stageAs: 'discoveries/*'
    path evidence, stageAs: 'evidence/?/*'
    path index, stageAs: 'index'
    path design

    output:
    path 'assembled/*'

    script:
    """
    isoweave stage assemble --digests digests --discoveries discoveries --evidence evidence --index index \\
        --design ${design} --block ${block} --blocks ${blocks} --out assembled
    """
}

process PRESENCE {
    input:
    tuple val(block), val(blocks)
    path pooled, stageAs: 'pooled/sample?'
    path catalogue
    path design

    output:
    path 'present/*'

    script:
    """
    isoweave stage presence --pooled pooled --catalogue catalogue --design ${design} --block ${block} --blocks ${blocks} \\
        --out present
    """
}

process ASSEMBLY {
    publishDir params.outdir, mode: 'copy'

    input:
    path assembled, stageAs: 'assembled/*'
    path present, stageAs: 'present/*'
    path catalogue
    path manifest, stageAs: 'index/*'
    path design

    output:
    path 'assembly'

    script:
    """
    isoweave stage assembly --assembled assembled --present present --catalogue catalogue --index index \\
        --design ${design} --out assembly
    """
}
