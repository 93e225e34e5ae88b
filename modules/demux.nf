include { fileOption ; option } from './shell'

process INSPECT {
    tag "${meta.name}"
    debug true

    input:
    tuple val(meta), path(reads, stageAs: 'reads??????/*'), path(layout, stageAs: 'kit/*'), path(barcode_list, stageAs: 'barcode-list/*'), path(cells, stageAs: 'cells/*'), path(positions, stageAs: 'positions/*'), path(groups, stageAs: 'groups/*')

    output:
    tuple val(meta), path('libraries/*')

    script:
    def tables = ['barcode-list': barcode_list, 'cells': cells, 'positions': positions, 'groups': groups]
    """
    isoweave stage inspect reads*/* ${option('sample', meta.name)} ${fileOption('kit', layout) ?: option('kit', meta.kit)} \\
        ${tables.collect { name, staged -> fileOption(name, staged) }.join(' ')} ${meta.shared_groups ? '--shared-groups' : ''} --out libraries
    """
}

process CHECK_GROUPS {
    input:
    path libraries, stageAs: 'libraries/?/library'
    path design

    script:
    """
    isoweave stage check-groups libraries/*/library --design ${design}
    """
}

process SPLIT {
    input:
    tuple val(meta), val(number), path(reads, stageAs: 'reads/*')
    val chunk_mb

    output:
    tuple val(meta), path('chunks/*'), optional: true

    script:
    """
    isoweave stage split --reads reads/* --number ${number} ${option('chunk-mb', chunk_mb)} --chunks chunks
    """
}

process SEGMENT {
    input:
    tuple val(meta), path(chunk), path(library, stageAs: 'library')

    output:
    tuple val(meta), path('segments/*'), emit: segments
    tuple val(meta), path('tallies/*'), emit: tallies

    script:
    """
    isoweave stage segment --chunk ${chunk} --library library --segments segments --tallies tallies
    """
}

process CALL_CELLS {
    tag "${meta.name}"

    input:
    tuple val(meta), path(tallies, stageAs: 'tallies/*'), path(library, stageAs: 'library')
    val shards

    output:
    tuple val(meta), path('droplets.arrow'), emit: droplets
    tuple val(meta), env('SHARDS'), emit: shards

    script:
    // Each task starts Python anew, so shards are larger than those of `isoweave run`.
    """
    SHARDS=\$(isoweave stage call-cells --tallies tallies --library library ${option('shards', shards)} --shard-size 250000 --out droplets.arrow)
    """
}

process ROUTE {
    input:
    tuple val(meta), path(chunk), path(library, stageAs: 'library'), path(droplets)
    path index, stageAs: 'index'

    output:
    tuple val(meta), path('routed/*'), emit: routed
    tuple val(meta), path('ledgers/*'), emit: ledgers

    script:
    """
    isoweave stage route --chunk ${chunk} --library library --droplets ${droplets} --index index \\
        --routed routed --ledgers ledgers
    """
}
