include { forEach } from './shell'
include { batches ; collected ; gathered } from './files'

process COLLAPSE {
    label 'batch'
    label 'aligning'
    ext meta: { meta }, calls: { items.size() }
    tag "${meta.name}"

    input:
    tuple val(meta), val(items), path(routed, stageAs: 'routed/*'), path(library, stageAs: 'library')
    path index, stageAs: 'index/*'
    tuple val(bam), val(discover)

    output:
    tuple val(meta), path('molecules/*', arity: '1..*'), path('chimeras/*', arity: '1..*'), emit: molecules
    tuple val(meta), path('members/*', arity: '1..*'), emit: members
    tuple val(meta), path('alignments/*', arity: '0..*'), emit: alignments
    path 'evidence/*', emit: evidence

    script:
    """
    isoweave stage collapse --routed routed --index index --library library --bam ${bam} ${discover ? '--new' : '--no-new'} \\
        --out . ${forEach('shard', items, task.cpus)}
    """
}

workflow MOLECULES {
    take:
    plan_ch
    index_ch
    samples_ch
    shards_ch
    routed_ch

    main:
    batches_ch = shards_ch.flatMap { meta, shards -> batches(0..<shards).collect { own -> [meta, own] } }
    COLLAPSE(batches_ch.combine(routed_ch.join(samples_ch.map { row -> row.take(2) }), by: 0), index_ch, plan_ch.map { plan -> [plan.bam, !plan.no_discover] })

    // The stages that gather all samples are scattered by block of the genome.
    blocks_ch = shards_ch.map { row -> row[1] }.toList().map { counts -> counts.sum(0) }.combine(plan_ch).flatMap { shards, plan ->
        def blocks = 1 + shards.intdiv(plan.shards_per_block)
        batches(0..<blocks).collect { own -> [plan.meta, own, blocks] }
    }

    molecules_ch = COLLAPSE.out.molecules
    members_ch = gathered(COLLAPSE.out.members)
    alignments_ch = gathered(COLLAPSE.out.alignments)
    evidence_ch = collected(COLLAPSE.out.evidence)

    emit:
    molecules_ch // [meta, molecules, chimeras], for each batch of shards
    members_ch
    alignments_ch
    evidence_ch
    blocks_ch // [meta, some blocks, the number of all]
}
