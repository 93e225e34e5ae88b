include { fileOption ; forEach ; option } from './shell'
include { gathered ; lanesOf ; staged ; withoutAligner } from './files'

process MATCH {
    label 'batch'
    ext meta: { meta }, calls: { items.size() }
    tag "${meta.name}"

    input:
    tuple val(meta), path(items, stageAs: 'molecules/*', arity: '1..*'), path(chimeras, stageAs: 'chimeras/*'), path(droplets)
    path catalogue
    path index, stageAs: 'index/*'
    val tolerance

    output:
    tuple val(meta), path('places/*', arity: '1..*'), emit: places
    tuple val(meta), path('options/*', arity: '1..*'), emit: options

    script:
    def calls = items.collect { path -> "${path} --chimeras ${path.toString().replace('molecules', 'chimeras')}" }
    """
    isoweave stage match --catalogue catalogue --index index --droplets droplets.arrow --junction-tolerance ${tolerance} \\
        --out . ${forEach('molecules', calls, task.cpus)}
    """
}

process LANE {
    label 'threads'
    ext meta: { meta }
    tag "${meta.name}"

    input:
    tuple val(meta), val(number), path(first, stageAs: 'first/*'), path(second, stageAs: 'second/*'), path(bam, stageAs: 'bam/*')
    path catalogue
    path index, stageAs: 'index/*'

    output:
    tuple val(meta), path('lanes/*', arity: '1..*')

    script:
    """
    isoweave stage lane ${fileOption('first', first)} ${fileOption('second', second)} ${fileOption('bam', bam)} \\
        --catalogue catalogue --index index --number ${number} --threads ${task.cpus} --out lanes
    """
}

process FRAGMENTS {
    label 'gather'
    ext meta: { meta }
    tag "${meta.name}"

    input:
    tuple val(meta), path(lanes, stageAs: 'lanes/*'), val(count)
    path catalogue

    output:
    tuple val(meta), path('fragments')

    script:
    """
    isoweave stage fragments --lanes lanes --count ${count} --catalogue catalogue ${option('sample', meta.name)} --out fragments
    """
}

process QUANTIFY {
    label 'threads'
    ext meta: { meta }
    tag "${meta.name}"

    input:
    tuple val(meta), path(places, stageAs: 'places/*'), path(options, stageAs: 'options/*'), path(library, stageAs: 'library'), path(droplets), path(fragments, stageAs: 'short/*')
    path catalogue
    tuple val(weights), path(model, stageAs: 'hybrid-weights/*')

    output:
    tuple val(meta), path('counted')

    script:
    """
    isoweave stage quantify --places places --options options --catalogue catalogue --droplets droplets.arrow --library library \\
        ${fileOption('short', fragments)} ${fileOption('hybrid-weights', model) ?: option('hybrid-weights', weights)} \\
        --threads ${task.cpus} --out counted
    """
}

workflow COUNTS {
    take:
    plan_ch
    index_ch
    catalogue_ch
    samples_ch
    molecules_ch

    main:
    models_ch = withoutAligner(index_ch)
    droplets_ch = samples_ch.map { meta, _library, droplets -> [meta, droplets] }
    MATCH(molecules_ch.combine(droplets_ch, by: 0), catalogue_ch, models_ch, plan_ch.map { plan -> plan.junction_tolerance })

    planned_ch = plan_ch.flatMap { plan -> plan.samples }
    LANE(plan_ch.flatMap { plan -> lanesOf(plan) }, catalogue_ch, models_ch)
    FRAGMENTS(gathered(LANE.out).join(planned_ch.map { sample -> [sample.meta, sample.lanes.size()] }), catalogue_ch)
    unaided_ch = samples_ch.combine(plan_ch).flatMap { meta, _library, _droplets, plan -> plan.hybrids.contains(meta.name) ? [] : [[meta, []]] }
    alone_ch = FRAGMENTS.out.join(planned_ch.flatMap { sample -> sample.reads ? [] : [[sample.meta]] })

    places_ch = gathered(MATCH.out.places)
    weights_ch = plan_ch.map { plan -> [plan.hybrid_weights, staged(plan.weights_file)] }
    QUANTIFY(places_ch.join(gathered(MATCH.out.options)).join(samples_ch).join(unaided_ch.mix(FRAGMENTS.out)), catalogue_ch, weights_ch)

    counted_ch = QUANTIFY.out
    pooled_ch = QUANTIFY.out.map { meta, folder -> [meta, folder.resolve('pooled')] }.mix(alone_ch)

    emit:
    places_ch
    counted_ch // of samples with long reads
    pooled_ch // of all samples
}
