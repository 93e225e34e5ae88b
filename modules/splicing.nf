include { forEach ; option ; packed ; unpacked ; written } from './shell'
include { collected ; factsOf ; manifestOf } from './files'

process CLUSTER {
    label 'gather'
    ext meta: { meta }

    input:
    tuple val(meta), val(conditions), val(basis)
    path matrices, stageAs: 'archives/?.tar'

    output:
    path 'results/**', emit: files
    path 'cells.parquet', emit: cells
    path 'tables.tar', emit: tables

    script:
    """
    ${written('design.json', conditions)}
    ${unpacked()}
    isoweave stage cluster finished/* --design design.json --cluster-on ${basis} --cells cells.parquet --out results/combined
    ${packed('tables', ['*.tsv'])}
    """
}

process TALLY {
    label 'batch'
    ext meta: { meta }, calls: { items.size() }

    input:
    tuple val(meta), val(items), val(blocks)
    path shown, stageAs: 'shown/sample?'
    path catalogue
    path manifest, stageAs: 'index/*'

    output:
    path 'tallies/*'

    script:
    """
    isoweave stage tally --shown shown --catalogue catalogue --index index --blocks ${blocks} --out tallies ${forEach('block', items, task.cpus)}
    """
}

process GROUPS {
    label 'threads'
    ext meta: { meta }
    tag "${meta.name}"

    input:
    val meta
    path tallies, stageAs: 'tallies/*'
    path cells
    val design

    output:
    path 'results/**', emit: files
    path 'counts.tar', emit: counts
    path 'tables.tar', emit: tables

    script:
    """
    ${written('design.json', design)}
    isoweave stage splicing --tallies tallies --cells cells.parquet --design design.json ${option('sample', meta.name)} \\
        --threads ${task.cpus} ${option('out', "results/${meta.name}/splicing")}
    ${packed('counts', ['*.h5ad'])}
    ${packed('tables', ['*.tsv'])}
    """
}

process CONDITIONS {
    label 'threads'
    ext meta: { meta }

    input:
    tuple val(meta), val(design)
    path counts, stageAs: 'archives/?.tar'
    path cells

    output:
    path 'results/**', emit: files
    path 'tables.tar', emit: tables

    script:
    """
    ${written('design.json', design)}
    ${unpacked()}
    isoweave stage conditions finished/*/splicing --cells cells.parquet --design design.json --threads ${task.cpus} --out results/combined
    ${packed('tables', ['*.tsv'])}
    """
}

workflow SPLICING {
    take:
    plan_ch
    index_ch
    catalogue_ch
    blocks_ch
    samples_ch
    counted_ch
    matrices_ch

    main:
    // With no sample of cells, `collect` gives nothing, and so nothing runs.
    celled_ch = samples_ch.flatMap { meta, library, _droplets -> factsOf(library).has_cells ? [[meta]] : [] }
    archives_ch = celled_ch.join(matrices_ch).map { row -> row[1] }.collect(sort: true)
    CLUSTER(plan_ch.map { plan -> [plan.meta, plan.conditions, plan.cluster_on] }, archives_ch)
    shown_ch = celled_ch.join(counted_ch)
    TALLY(blocks_ch, shown_ch.map { row -> row[1].resolve('shown') }.collect(sort: true), catalogue_ch, manifestOf(index_ch))
    GROUPS(shown_ch.map { row -> row[0] }, collected(TALLY.out), CLUSTER.out.cells, plan_ch.map { plan -> plan.design })
    CONDITIONS(plan_ch.map { plan -> [plan.meta, plan.design] }, GROUPS.out.counts.collect(sort: true), CLUSTER.out.cells)

    tables_ch = CLUSTER.out.tables.mix(GROUPS.out.tables, CONDITIONS.out.tables)

    emit:
    tables_ch
}
