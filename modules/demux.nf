include { fileOption ; forEach ; option ; written } from './shell'
include { batches ; byName ; factsOf ; gathered ; staged } from './files'

process INSPECT {
    label 'small'
    tag "${meta.name}"
    debug true

    input:
    tuple val(meta), val(kit), val(shared_groups), path(reads, stageAs: 'reads??????/*'), path(layout, stageAs: 'kit/*'), path(barcode_list, stageAs: 'barcode-list/*'), path(cells, stageAs: 'cells/*'), path(positions, stageAs: 'positions/*'), path(groups, stageAs: 'groups/*')

    output:
    tuple val(meta), path('libraries/*', arity: '1..*')

    script:
    def tables = ['barcode-list': barcode_list, 'cells': cells, 'positions': positions, 'groups': groups]
    """
    isoweave stage inspect reads*/* ${option('sample', meta.name)} ${fileOption('kit', layout) ?: option('kit', kit)} \\
        ${tables.collect { name, own -> fileOption(name, own) }.join(' ')} ${shared_groups ? '--shared-groups' : ''} --out libraries
    """
}

process CHECK_LIBRARIES {
    label 'small'

    input:
    path libraries, stageAs: 'libraries/?/library'
    val design
    val hybrids

    script:
    """
    ${written('design.json', design)}
    isoweave stage check-libraries libraries/*/library --design design.json ${hybrids.collect { name -> option('hybrid', name) }.join(' ')}
    """
}

process SPLIT {
    label 'batch'
    ext meta: { meta }, calls: { items.size() }
    tag "${meta.name}"

    input:
    tuple val(meta), val(items), val(chunk_mb), path(reads, stageAs: 'reads?/*')

    output:
    tuple val(meta), path('chunks/*', arity: '0..*')

    script:
    def calls = items.withIndex().collect { number, own -> "${number} --reads reads${own + 1}/*" }
    """
    isoweave stage split --chunk-mb ${chunk_mb} --chunks chunks ${forEach('number', calls, task.cpus)}
    """
}

process SEGMENT {
    label 'batch'
    ext meta: { meta }, calls: { items.size() }
    tag "${meta.name}"

    input:
    tuple val(meta), path(items, stageAs: 'chunks/*', arity: '1..*'), path(library, stageAs: 'library')

    output:
    tuple val(meta), path('segments/*', arity: '1..*'), emit: segments
    tuple val(meta), path('tallies/*', arity: '1..*'), emit: tallies

    script:
    """
    isoweave stage segment --library library --segments segments --tallies tallies ${forEach('chunk', items, task.cpus)}
    """
}

process CALL_CELLS {
    label 'gather'
    ext meta: { meta }
    tag "${meta.name}"

    input:
    tuple val(meta), path(tallies, stageAs: 'tallies/*'), path(library, stageAs: 'library')
    val shards

    output:
    tuple val(meta), path('droplets.arrow'), env('SHARDS')

    script:
    """
    SHARDS=\$(isoweave stage call-cells --tallies tallies --library library --shards ${shards} --out droplets.arrow)
    """
}

process ROUTE {
    label 'batch'
    ext meta: { meta }, calls: { items.size() }
    tag "${meta.name}"

    input:
    tuple val(meta), path(items, stageAs: 'chunks/*', arity: '1..*'), path(library, stageAs: 'library'), path(droplets), path(index, stageAs: 'index/*')

    output:
    tuple val(meta), path('routed/*', arity: '1..*'), emit: routed
    tuple val(meta), path('ledgers/*', arity: '1..*'), emit: ledgers

    script:
    """
    isoweave stage route --library library --droplets droplets.arrow ${index ? '--index index' : ''} \\
        --routed routed --ledgers ledgers ${forEach('chunk', items, task.cpus)}
    """
}

workflow DEMUX {
    take:
    plan_ch
    index_ch

    main:
    planned_ch = plan_ch.flatMap { plan -> plan.samples.findAll { sample -> sample.reads } }
    INSPECT(
        planned_ch.map { own ->
            def tables = [own.layout_file, own.barcode_list, own.cells, own.positions, own.groups]
            [own.meta, own.kit, own.shared_groups, own.reads.collect { path -> staged(path) }] + tables.collect { path -> staged(path) }
        }
    )

    // Reads with several sample indexes become a sample for each.
    found_ch = INSPECT.out.join(planned_ch.map { sample -> [sample.meta, sample] }).flatMap { meta, libraries, sample ->
        libraries.collect { library -> [meta + [name: factsOf(library).sample], library, sample] }
    }
    library_ch = found_ch.map { meta, library, _sample -> [meta, library] }
    doubts_ch = library_ch.map { row -> row[1] }.toSortedList().map { libraries -> [libraries] }.combine(plan_ch).flatMap { libraries, plan ->
        plan.group_contrasts || libraries.any { library -> factsOf(library).sample_index } ? [libraries] : []
    }
    CHECK_LIBRARIES(doubts_ch, plan_ch.map { plan -> plan.design }, plan_ch.map { plan -> plan.hybrids })

    files_ch = found_ch.flatMap { meta, _library, sample ->
        batches(0..<sample.reads.size()).collect { numbers -> [meta, numbers, sample.chunk_mb, numbers.collect { number -> staged(sample.reads[number]) }] }
    }
    SEGMENT(SPLIT(files_ch).flatMap { meta, chunks -> batches(byName(chunks)).collect { own -> [meta, own] } }.combine(library_ch, by: 0))
    CALL_CELLS(gathered(SEGMENT.out.tallies).join(library_ch), plan_ch.map { plan -> plan.shards })
    samples_ch = library_ch.join(CALL_CELLS.out.map { meta, droplets, _shards -> [meta, droplets] })

    // Only bulk reads may be routed by where they align.
    needs_ch = samples_ch.combine(index_ch.map { index -> [index] }).map { meta, library, droplets, index ->
        [meta, library, droplets, factsOf(library).has_cells ? [] : index]
    }
    ROUTE(SEGMENT.out.segments.combine(needs_ch, by: 0))

    shards_ch = CALL_CELLS.out.map { meta, _droplets, shards -> [meta, shards.trim().toInteger()] }
    routed_ch = gathered(ROUTE.out.routed)
    ledgers_ch = gathered(ROUTE.out.ledgers)

    emit:
    samples_ch // [meta, library, droplets]
    shards_ch
    routed_ch
    ledgers_ch
}
