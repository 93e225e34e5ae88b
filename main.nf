#!/usr/bin/env nextflow

// The pipeline for Nextflow. python/isoweave/run/pipeline.py wires the same stages in the same way.
// A `meta` has a sample's name, and the sizes from which conf/base.config works out a task's resources.

include { SETUP } from './modules/setup'
include { DEMUX } from './modules/demux'
include { MOLECULES } from './modules/molecules'
include { CATALOGUE } from './modules/catalogue'
include { COUNTS } from './modules/counts'
include { SAMPLES } from './modules/samples'
include { SPLICING } from './modules/splicing'
include { RESULTS } from './modules/results'

// The two parsers give the values of a command line different types, so Python gets them all as text.
def asText(value) {
    return value instanceof List ? value.collect { own -> asText(own) } : value?.toString()
}

workflow {
    if ((workflow.containerEngine || workflow.profile.contains('awsbatch')) && !params.container) {
        error("This profile runs each task in a container. Name isoweave's image with --container; the README says how to build it.")
    }
    SETUP(
        [
            params: params.collectEntries { name, value -> [name, asText(value)] },
            version: workflow.manifest.version,
            command: workflow.commandLine,
            words: args,
            home: System.getenv('HOME') ?: '/',
        ]
    )
    plan_ch = SETUP.out.plan_ch
    index_ch = SETUP.out.index_ch

    DEMUX(plan_ch, index_ch)
    samples_ch = DEMUX.out.samples_ch
    MOLECULES(plan_ch, index_ch, samples_ch, DEMUX.out.shards_ch, DEMUX.out.routed_ch)
    molecules_ch = MOLECULES.out.molecules_ch
    blocks_ch = MOLECULES.out.blocks_ch
    CATALOGUE(plan_ch, index_ch, SETUP.out.wanted_ch, molecules_ch, MOLECULES.out.evidence_ch, blocks_ch)
    catalogue_ch = CATALOGUE.out.catalogue_ch
    COUNTS(plan_ch, index_ch, catalogue_ch, samples_ch, molecules_ch)
    counted_ch = COUNTS.out.counted_ch

    SAMPLES(
        plan_ch,
        index_ch,
        catalogue_ch,
        samples_ch,
        DEMUX.out.shards_ch,
        DEMUX.out.ledgers_ch,
        molecules_ch,
        MOLECULES.out.members_ch,
        MOLECULES.out.alignments_ch,
        COUNTS.out.places_ch,
        counted_ch,
        COUNTS.out.pooled_ch,
    )
    others_ch = SPLICING(plan_ch, index_ch, catalogue_ch, blocks_ch, samples_ch, counted_ch, SAMPLES.out.cells_ch).mix(SAMPLES.out.summaries_ch)
    RESULTS(plan_ch, index_ch, catalogue_ch, CATALOGUE.out.assembled_ch, blocks_ch, counted_ch, SAMPLES.out.tables_ch, others_ch, SAMPLES.out.done_ch)
}
