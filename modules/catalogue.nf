include { fileOption ; forEach ; option ; written } from './shell'
include { batches ; collected ; lanesOf ; withoutAligner } from './files'

process DISCOVER {
    label 'batch'
    ext meta: { meta }, calls: { items.size() }

    input:
    tuple val(meta), val(items), val(blocks)
    path evidence, stageAs: 'evidence/?/*'
    path index, stageAs: 'index/*'
    tuple val(tolerance), val(discover)

    output:
    path 'discoveries/*'

    script:
    """
    isoweave stage discover --evidence evidence --blocks ${blocks} --index index --junction-tolerance ${tolerance} \\
        ${discover ? '--new' : '--no-new'} --out discoveries ${forEach('block', items, task.cpus)}
    """
}

process DIGEST {
    label 'threads'
    label 'aligning'
    ext meta: { meta }
    tag "${meta.name}"

    input:
    tuple val(meta), val(number), path(first, stageAs: 'first/*'), path(second, stageAs: 'second/*'), path(bam, stageAs: 'bam/*')
    path index, stageAs: 'index/*'

    output:
    path 'digest'

    script:
    """
    isoweave stage digest ${fileOption('first', first)} ${fileOption('second', second)} ${fileOption('bam', bam)} \\
        ${option('sample', meta.name)} --index index --threads ${task.cpus} --out digest
    """
}

process ASSEMBLE {
    label 'batch'
    ext meta: { meta }, calls: { items.size() }

    input:
    tuple val(meta), val(items), val(blocks), val(conditions)
    path digests, stageAs: 'digests/lane?'
    path discoveries, stageAs: 'discoveries/*'
    path evidence, stageAs: 'evidence/?/*'
    path index, stageAs: 'index/*'

    output:
    path 'assembled/*'

    script:
    """
    ${written('design.json', conditions)}
    isoweave stage assemble --digests digests --discoveries discoveries --evidence evidence --index index \\
        --design design.json --blocks ${blocks} --out assembled ${forEach('block', items, task.cpus)}
    """
}

process JOIN_BLOCKS {
    label 'gather'
    ext meta: { meta }

    input:
    tuple val(meta), val(blocks), val(discover)
    path discoveries, stageAs: 'discoveries/*'
    path assembled, stageAs: 'assembled/*'
    path chimeras, stageAs: 'chimeras/?/*'
    path wanted, stageAs: 'wanted/*'
    path index, stageAs: 'index/*'

    output:
    path 'catalogue'

    script:
    """
    isoweave stage catalogue --assembled assembled --discoveries discoveries --blocks ${blocks} --chimeras chimeras \\
        --index index ${fileOption('wanted', wanted)} ${discover ? '--new' : '--no-new'} --out catalogue
    """
}

workflow CATALOGUE {
    take:
    plan_ch
    index_ch
    wanted_ch
    molecules_ch
    evidence_ch
    blocks_ch

    main:
    models_ch = withoutAligner(index_ch)
    DISCOVER(blocks_ch, evidence_ch, models_ch, plan_ch.map { plan -> [plan.junction_tolerance, !plan.no_discover] })
    discoveries_ch = collected(DISCOVER.out)

    DIGEST(plan_ch.flatMap { plan -> plan.no_discover ? [] : lanesOf(plan) }, index_ch)
    loci_ch = plan_ch.flatMap { plan -> batches(0..<plan.assembly_blocks).collect { own -> [plan.meta, own, plan.assembly_blocks, plan.conditions] } }
    assembled_ch = collected(ASSEMBLE(loci_ch, collected(DIGEST.out), discoveries_ch, evidence_ch, models_ch))

    whole_ch = blocks_ch.combine(plan_ch).map { meta, _own, blocks, plan -> [meta, blocks, !plan.no_discover] }.first()
    JOIN_BLOCKS(whole_ch, discoveries_ch, assembled_ch, collected(molecules_ch.map { row -> row[2] }), wanted_ch, models_ch)

    catalogue_ch = JOIN_BLOCKS.out

    emit:
    catalogue_ch
    assembled_ch
}
