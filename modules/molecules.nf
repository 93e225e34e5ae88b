include { fileOption ; option } from './shell'

process COLLAPSE {
    input:
    tuple val(meta), val(shard), path(routed, stageAs: 'routed/*'), path(library, stageAs: 'library')
    path index, stageAs: 'index'
    val bam

    output:
    tuple val(meta), path('molecules/*'), path('chimeras/*'), emit: molecules
    tuple val(meta), path('members/*'), emit: members
    tuple val(meta), path('alignments/*'), emit: alignments, optional: true
    path 'evidence/*', emit: evidence

    script:
    """
    isoweave stage collapse --routed routed --shard ${shard} --index index --library library --bam ${bam} --out .
    """
}

process DISCOVER {
    input:
    tuple val(block), val(blocks)
    path evidence, stageAs: 'evidence/?/*'
    path index, stageAs: 'index'
    val tolerance
    val discover

    output:
    path 'discoveries/*'

    script:
    """
    isoweave stage discover --evidence evidence --block ${block} --blocks ${blocks} --index index \\
        --junction-tolerance ${tolerance} ${discover ? '--new' : '--no-new'} --out discoveries
    """
}

process CATALOGUE {
    input:
    path discoveries, stageAs: 'discoveries/*'
    path assembled, stageAs: 'assembled/*'
    val blocks
    path chimeras, stageAs: 'chimeras/?/*'
    path wanted, stageAs: 'wanted/*'
    path index, stageAs: 'index'
    val discover

    output:
    path 'catalogue'

    script:
    """
    isoweave stage catalogue --assembled assembled --discoveries discoveries --blocks ${blocks} --chimeras chimeras --index index \\
        ${fileOption('wanted', wanted)} ${discover ? '--new' : '--no-new'} --out catalogue
    """
}

process MATCH {
    input:
    tuple val(meta), path(molecules), path(chimeras, stageAs: 'chimeras/*'), path(droplets)
    path catalogue
    path index, stageAs: 'index'
    val tolerance

    output:
    tuple val(meta), path('places/*'), emit: places
    tuple val(meta), path('options/*'), emit: options

    script:
    """
    isoweave stage match --molecules ${molecules} --chimeras ${chimeras} --catalogue catalogue --index index \\
        --droplets ${droplets} --junction-tolerance ${tolerance} --out .
    """
}

process QUANTIFY {
    tag "${meta.name}"

    input:
    tuple val(meta), path(places, stageAs: 'places/*'), path(options, stageAs: 'options/*'), path(library, stageAs: 'library'), path(droplets), path(fragments, stageAs: 'short/*')
    path catalogue
    val weights
    path model, stageAs: 'hybrid-weights/*'

    output:
    tuple val(meta), path('counted')

    script:
    """
    isoweave stage quantify --places places --options options --catalogue catalogue --droplets ${droplets} \\
        --library library ${fileOption('short', fragments)} ${option('hybrid-weights', weights)} \\
        ${fileOption('hybrid-weights', model)} --out counted
    """
}
