include { forEach ; packed ; unpacked ; written } from './shell'
include { collected ; manifestOf ; withoutAligner } from './files'

process PRESENCE {
    label 'batch'
    ext meta: { meta }, calls: { items.size() }

    input:
    tuple val(meta), val(items), val(blocks), val(conditions)
    path pooled, stageAs: 'pooled/sample?'
    path catalogue

    output:
    path 'present/*'

    script:
    """
    ${written('design.json', conditions)}
    isoweave stage presence --pooled pooled --catalogue catalogue --design design.json --blocks ${blocks} --out present \\
        ${forEach('block', items, task.cpus)}
    """
}

process ASSEMBLY {
    label 'gather'
    ext meta: { meta }

    input:
    tuple val(meta), val(conditions)
    path assembled, stageAs: 'assembled/*'
    path present, stageAs: 'present/*'
    path catalogue
    path manifest, stageAs: 'index/*'

    output:
    path 'results/**', emit: files
    path 'tables.tar', emit: tables

    script:
    """
    ${written('design.json', conditions)}
    isoweave stage assembly --assembled assembled --present present --catalogue catalogue --index index \\
        --design design.json --out results/assembly
    ${packed('tables', ['isoforms.tsv'])}
    """
}

process TRANSCRIPTS {
    label 'gather'
    ext meta: { meta }

    input:
    val meta
    path catalogue
    path index, stageAs: 'index/*'

    output:
    path 'results/**', emit: files
    path 'tables.tar', emit: tables

    script:
    """
    isoweave stage transcripts --catalogue catalogue --index index --out results
    ${packed('tables', ['catalogue.tsv'])}
    """
}

process COMBINE {
    label 'gather'
    ext meta: { meta }

    input:
    tuple val(meta), val(design)
    path tables, stageAs: 'archives/?.tar'

    output:
    path 'results/**', emit: files
    path 'tables.tar', emit: tables

    script:
    """
    ${written('design.json', design)}
    ${unpacked()}
    isoweave stage combine --samples finished --design design.json --out results/combined
    ${packed('tables', ['fusions.tsv', 'switches.tsv'])}
    """
}

// The summaries mark finished samples, so this last task publishes them.
process REPORT {
    label 'gather'
    ext meta: { meta }

    input:
    tuple val(meta), val(design), val(settings)
    path tables, stageAs: 'archives/?.tar'
    val done

    output:
    path 'results/**', emit: files
    path 'finished/*/summary.json', emit: summaries

    script:
    """
    ${written('design.json', design)}
    ${written('settings.json', settings)}
    ${unpacked()}
    isoweave stage report --results finished --design design.json --settings settings.json --out results
    """
}

workflow RESULTS {
    take:
    plan_ch
    index_ch
    catalogue_ch
    assembled_ch
    blocks_ch
    counted_ch
    tables_ch // which COMBINE reads
    others_ch // which only REPORT reads
    done_ch

    main:
    judged_ch = blocks_ch.combine(plan_ch).flatMap { meta, own, blocks, plan -> plan.no_discover ? [] : [[meta, own, blocks, plan.conditions]] }
    PRESENCE(judged_ch, counted_ch.map { row -> row[1].resolve('pooled') }.collect(sort: true), catalogue_ch)
    conditions_ch = plan_ch.flatMap { plan -> plan.no_discover ? [] : [[plan.meta, plan.conditions]] }
    ASSEMBLY(conditions_ch, assembled_ch, collected(PRESENCE.out), catalogue_ch, manifestOf(index_ch))
    TRANSCRIPTS(plan_ch.map { plan -> plan.meta }, catalogue_ch, withoutAligner(index_ch))

    all_ch = collected(tables_ch).map { tables -> tables ?: error('No sample has anything to count. The tasks that ended with status 65 say why in their .command.err.') }
    COMBINE(plan_ch.map { plan -> [plan.meta, plan.design] }, all_ch)
    archives_ch = collected(tables_ch.mix(others_ch, ASSEMBLY.out.tables, TRANSCRIPTS.out.tables, COMBINE.out.tables))
    REPORT(plan_ch.map { plan -> [plan.meta, plan.design, plan.record] }, archives_ch, done_ch)

    report_ch = REPORT.out.files

    emit:
    report_ch
}
