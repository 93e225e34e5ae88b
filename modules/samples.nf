include { forEach ; option ; packed } from './shell'
include { batches ; gathered ; withoutAligner } from './files'

process ABUNDANCES {
    label 'gather'
    ext meta: { meta }
    tag "${meta.name}"

    input:
    tuple val(meta), path(reads, stageAs: 'pooled')
    path catalogue

    output:
    path 'results/**', emit: files
    path 'tables.tar', emit: tables

    script:
    """
    isoweave stage abundances --reads pooled --catalogue catalogue ${option('sample', meta.name)} ${option('out', "results/${meta.name}")}
    ${packed('tables', ['*.tsv', '*.json', '*.sf', '*.gz'])}
    """
}

process MATRICES {
    label 'gather'
    ext meta: { meta }
    tag "${meta.name}"

    input:
    tuple val(meta), path(counted), path(library, stageAs: 'library'), path(droplets)
    path catalogue

    output:
    path 'results/**', arity: '0..*', emit: files
    tuple val(meta), path('cells.tar'), emit: cells

    script:
    """
    isoweave stage matrices --counted counted --catalogue catalogue --library library --droplets droplets.arrow \\
        ${option('out', "results/${meta.name}")}
    ${packed('cells', ['*.h5ad'])}
    """
}

process FUSIONS {
    label 'gather'
    ext meta: { meta }
    tag "${meta.name}"

    input:
    tuple val(meta), path(chimeras, stageAs: 'chimeras/*'), path(counted), path(library, stageAs: 'library'), path(droplets)
    path catalogue
    path index, stageAs: 'index/*'

    output:
    path 'results/**', emit: files
    path 'tables.tar', emit: tables

    script:
    """
    isoweave stage fusions --chimeras chimeras --counted counted --catalogue catalogue --index index \\
        --library library --droplets droplets.arrow ${option('out', "results/${meta.name}")}
    ${packed('tables', ['fusions.tsv'])}
    """
}

process BAM_PIECE {
    label 'batch'
    ext meta: { meta }, calls: { items.size() }
    tag "${meta.name}"

    input:
    tuple val(meta), val(items), val(pieces), val(bam), path(alignments, stageAs: 'alignments/*'), path(places, stageAs: 'places/*'), path(counted), path(library, stageAs: 'library'), path(droplets)
    path catalogue
    path index, stageAs: 'index/*'

    output:
    tuple val(meta), path('pieces/*.bam', arity: '1..*')

    script:
    """
    isoweave stage bam-piece --alignments alignments --places places --counted counted --catalogue catalogue --index index \\
        --library library --droplets droplets.arrow --bam ${bam} --pieces ${pieces} --out pieces ${forEach('piece', items, task.cpus)}
    """
}

process BAM {
    label 'threads'
    ext meta: { meta }
    tag "${meta.name}"

    input:
    tuple val(meta), path(pieces, stageAs: 'pieces/*'), path(counted)
    val bam

    output:
    path 'results/**'

    script:
    """
    isoweave stage bam --pieces pieces --counted counted --bam ${bam} --threads ${task.cpus} \\
        ${option('out', "results/${meta.name}")}
    """
}

process SUMMARY {
    label 'gather'
    ext meta: { meta }
    tag "${meta.name}"

    input:
    tuple val(meta), path(ledgers, stageAs: 'ledgers/*'), path(members, stageAs: 'members/*'), path(counted), path(library, stageAs: 'library'), path(droplets)
    path catalogue
    path index, stageAs: 'index/*'

    output:
    path 'results/**', emit: files
    path 'tables.tar', emit: tables

    script:
    """
    isoweave stage summary --ledgers ledgers --members members --counted counted --catalogue catalogue \\
        --index index --library library --droplets droplets.arrow ${option('out', "results/${meta.name}")}
    ${packed('tables', ['summary.json', 'quality.json'])}
    """
}

workflow SAMPLES {
    take:
    plan_ch
    index_ch
    catalogue_ch
    samples_ch
    shards_ch
    ledgers_ch
    molecules_ch
    members_ch
    alignments_ch
    places_ch
    counted_ch
    pooled_ch

    main:
    models_ch = withoutAligner(index_ch)
    facts_ch = counted_ch.join(samples_ch)
    MATRICES(facts_ch, catalogue_ch)
    ABUNDANCES(pooled_ch, catalogue_ch)
    SUMMARY(ledgers_ch.join(members_ch).join(facts_ch), catalogue_ch, models_ch)

    chimeras_ch = molecules_ch.combine(plan_ch).flatMap { meta, _molecules, chimeras, plan -> plan.no_discover ? [] : [[meta, chimeras]] }
    FUSIONS(gathered(chimeras_ch).join(facts_ch), catalogue_ch, models_ch)

    pieces_ch = shards_ch.combine(plan_ch).flatMap { meta, shards, plan ->
        def pieces = plan.bam == 'none' ? 0 : Math.min(shards, plan.most_bam_pieces)
        batches(0..<pieces).collect { own -> [meta, own, pieces, plan.bam] }
    }
    BAM_PIECE(pieces_ch.combine(alignments_ch.join(places_ch).join(facts_ch), by: 0), catalogue_ch, models_ch)
    BAM(gathered(BAM_PIECE.out).join(counted_ch), plan_ch.map { plan -> plan.bam })

    cells_ch = MATRICES.out.cells
    tables_ch = ABUNDANCES.out.tables.mix(FUSIONS.out.tables)
    summaries_ch = SUMMARY.out.tables
    done_ch = BAM.out.mix(MATRICES.out.files).count().map { _tasks -> true }

    emit:
    cells_ch
    tables_ch
    summaries_ch
    done_ch
}
