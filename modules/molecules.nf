process COLLAPSE {
    input:
    tuple val(meta), val(shard), path(routed, stageAs: 'routed/*'), path(library, stageAs: 'library')
    path index, stageAs: 'index'
    val bam

    output:
    tuple val(meta), path('molecules/*'), emit: molecules
    tuple val(meta), path('members/*'), emit: members
    tuple val(meta), path('alignments/*'), emit: alignments, optional: true
    path 'attributions/*', emit: attributions

    script:
    """
    isoweave stage collapse --routed routed --shard ${shard} --index index --library library --bam ${bam} --out .
    """
}

process CORRECT {
    input:
    tuple val(block), val(blocks)
    path attributions, stageAs: 'attributions/?/*'
    path index, stageAs: 'index'

    output:
    path 'corrections/*'

    script:
    """
    isoweave stage correct --attributions attributions --block ${block} --blocks ${blocks} --index index \\
        --corrections corrections
    """
}

process MATCH {
    input:
    tuple val(meta), path(molecules), path(droplets)
    path corrections, stageAs: 'corrections/*'
    path index, stageAs: 'index'

    output:
    tuple val(meta), path('places/*'), emit: places
    tuple val(meta), path('options/*'), emit: options

    script:
    """
    isoweave stage match --molecules ${molecules} --corrections corrections --index index --droplets ${droplets} --out .
    """
}

process QUANTIFY {
    tag "${meta.name}"

    input:
    tuple val(meta), path(places, stageAs: 'places/*'), path(options, stageAs: 'options/*'), path(library, stageAs: 'library'), path(droplets)
    path index, stageAs: 'index'

    output:
    tuple val(meta), path('counted')

    script:
    """
    isoweave stage quantify --places places --options options --index index --droplets ${droplets} \\
        --library library --out counted
    """
}
