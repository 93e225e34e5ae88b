include { fileOption ; option } from './shell'

process INSPECT {
    input:
    tuple val(meta), path(reads, stageAs: 'reads??????/*'), path(barcode_list, stageAs: 'barcode-list/*'), path(cells, stageAs: 'cells/*')

    output:
    tuple val(meta), path('library')

    script:
    """
    isoweave stage inspect reads*/* ${option('kit', meta.kit)} \\
        ${fileOption('barcode-list', barcode_list)} ${fileOption('cells', cells)} --out library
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
    tuple val(meta), path(chunk), path(library)

    output:
    tuple val(meta), path('segments/*'), emit: segments
    tuple val(meta), path('tallies/*'), emit: tallies

    script:
    """
    isoweave stage segment --chunk ${chunk} --library library --segments segments --tallies tallies
    """
}

process CALL_CELLS {
    input:
    tuple val(meta), path(tallies, stageAs: 'tallies/*'), path(library)
    val shards

    output:
    tuple val(meta), path('droplets.arrow'), emit: droplets
    tuple val(meta), env('SHARDS'), emit: shards

    script:
    // Each task starts Python anew, so shards are larger than those of `isoweave run`.
    """
    SHARDS=\$(isoweave stage call-cells --tallies tallies --library library ${option('sample', meta.name)} \\
        ${option('shards', shards)} --shard-size 250000 --out droplets.arrow)
    """
}

process ROUTE {
    input:
    tuple val(meta), path(chunk), path(library), path(droplets)

    output:
    tuple val(meta), path('routed/*'), emit: routed
    tuple val(meta), path('ledgers/*'), emit: ledgers

    script:
    """
    isoweave stage route --chunk ${chunk} --library library --droplets ${droplets} --routed routed --ledgers ledgers
    """
}
