#!/usr/bin/env nextflow

// The pipeline for Nextflow. python/isoweave/run/pipeline.py wires the same stages in the same way.

include { SIMULATE ; PLAN ; INDEX ; CHECK_INDEX ; KNOWN_FUSIONS } from './modules/setup'
include { INSPECT ; CHECK_GROUPS ; SPLIT ; SEGMENT ; CALL_CELLS ; ROUTE } from './modules/demux'
include { COLLAPSE ; DISCOVER ; CATALOGUE ; MATCH ; QUANTIFY } from './modules/molecules'
include { LANE ; FRAGMENTS } from './modules/short'
include { DIGEST ; ASSEMBLE ; PRESENCE ; ASSEMBLY } from './modules/assembly'
include { CLUSTER ; TALLY ; SPLICING ; CONDITIONS } from './modules/splicing'
include { ABUNDANCES ; MATRICES ; BAM_PIECE ; BAM ; FUSIONS ; SUMMARY ; COMBINE ; TRANSCRIPTS } from './modules/results'

// A path as it is written, not as a pattern; or no file.
def existing(path) {
    return path ? file(path.toString(), glob: false, checkIfExists: true) : []
}

def location(path) {
    return path ? existing(path).toUriString() : null
}

def readJson(path) {
    return new groovy.json.JsonSlurper().parseText(path.getText('UTF-8'))
}

def isLayoutFile(kit) {
    return kit.toString().toLowerCase().endsWith('.toml')
}

// [meta, file] to [meta, files], in an order that a resumed run finds again.
def gathered(files_ch) {
    return files_ch.groupTuple().map { meta, files -> [meta, files.sort(false) { path -> path.name }] }
}

// The strict parser leaves the values of the command line as text.
def discovers() {
    return !params.no_discover.toString().toBoolean()
}

def checkParams() {
    if (!params.outdir) {
        error('Give the folder to write to with --outdir.')
    }
    if (!params.simulate && !params.index && !params.fasta) {
        error('Give the genome with --fasta and its annotation with --gtf, or an index with --index.')
    }
    if (!discovers() && !(params.simulate || params.index || params.gtf)) {
        error('--no_discover counts only annotated isoforms. Give an annotation with --gtf.')
    }
    if (!discovers() && params.known_fusions) {
        error('--no_discover does not look for fusions. Leave out either it or --known_fusions.')
    }
    if (!(0..30).collect { bases -> bases.toString() }.contains(params.junction_tolerance.toString())) {
        error("--junction_tolerance takes a whole number from 0 to 30, not '${params.junction_tolerance}'.")
    }
    if (!['molecules', 'reads', 'none'].contains(params.bam)) {
        error("--bam takes molecules, reads or none, not '${params.bam}'.")
    }
}

workflow INPUTS {
    main:
    def simulated = params.simulate && !(params.input || params.reads || params.short_1 || params.short_bam)
    def sheet = existing(params.input)
    def given = [
        'base': (sheet ? sheet.parent : launchDir).toUriString(),
        'reads': location(params.reads),
        'short-1': location(params.short_1),
        'short-2': location(params.short_2),
        'short-bam': location(params.short_bam),
        'contrast': params.contrast,
        'kit': isLayoutFile(params.kit) ? location(params.kit) : params.kit,
        'barcode-list': location(params.barcode_list),
        'cells': location(params.cells),
        'positions': location(params.positions),
        'groups': location(params.groups),
    ]
    if (simulated) {
        library_ch = SIMULATE()
        given_ch = library_ch.map { library -> given + ['reads': library.resolve('reads.fastq.gz').toUriString()] }
        index_ch = INDEX(library_ch.map { library -> library.resolve('genome.fa') }, library_ch.map { library -> library.resolve('genes.gtf') })
    }
    else if (params.index) {
        given_ch = channel.value(given)
        index_ch = CHECK_INDEX(existing(params.index), existing(params.fasta), existing(params.gtf)).map { _checked -> existing(params.index) }
    }
    else {
        given_ch = channel.value(given)
        index_ch = INDEX(existing(params.fasta), existing(params.gtf))
    }
    PLAN(sheet, given_ch)
    design_ch = PLAN.out.design
    planned_ch = PLAN.out.samples.flatMap { plan -> readJson(plan) }
    lanes_ch = planned_ch.flatMap { sample ->
        sample.lanes.withIndex().collect { lane, number -> [[name: sample.name], number, existing(lane.first), existing(lane.second), existing(lane.bam)] }
    }
    facts_ch = planned_ch.map { sample -> [[name: sample.name], sample.reads.size() > 0, sample.lanes.size()] }
    samples_ch = planned_ch
        .filter { sample -> sample.reads }
        .map { sample ->
            def meta = [name: sample.name, kit: sample.kit, shared_groups: sample.shared_groups]
            def others = [isLayoutFile(sample.kit) ? sample.kit : null, sample.barcode_list, sample.cells, sample.positions, sample.groups]
            [meta, sample.reads.collect { path -> existing(path) }] + others.collect { path -> existing(path) }
        }

    emit:
    samples_ch
    lanes_ch
    facts_ch
    design_ch
    index_ch
}

workflow {
    checkParams()
    def bam = params.bam
    def tolerance = params.junction_tolerance.toString()
    def named_weights = ['equal', 'learned'].find { name -> name == params.hybrid_weights } ?: ''
    def shards_per_block = 16
    def assembly_blocks = 4
    def most_bam_pieces = 128

    INPUTS()
    index_ch = INPUTS.out.index_ch
    manifest_ch = index_ch.map { index -> index.resolve('isoweave-index.json') }
    wanted_ch = params.known_fusions ? KNOWN_FUSIONS(existing(params.known_fusions), index_ch) : []

    // Reads with several sample indexes become a sample for each.
    found_ch = INSPECT(INPUTS.out.samples_ch)
        .transpose()
        .combine(INPUTS.out.samples_ch.map { row -> [row[0], row[1]] }, by: 0)
        .map { meta, library, reads -> [[name: meta.name], library, reads] }
        .combine(INPUTS.out.facts_ch, by: 0)
        .map { meta, library, reads, _long, lanes ->
            def name = readJson(library.resolve('library.json')).sample
            if (lanes && name != meta.name) {
                error("Sample ${meta.name} has several sample indexes, so its short reads belong to none. Split its long reads with 'isoweave demux' first.")
            }
            [[name: name], library, reads, lanes]
        }
    library_ch = found_ch.map { row -> [row[0], row[1]] }

    design_ch = INPUTS.out.design_ch
    CHECK_GROUPS(library_ch.map { row -> row[1] }.collect(sort: true), design_ch.filter { design -> readJson(design).group_contrasts })

    // Scatter by chunk of reads.
    files_ch = found_ch.flatMap { meta, _library, reads, _lanes -> reads.withIndex().collect { path, number -> [meta, number, path] } }
    SEGMENT(SPLIT(files_ch, params.chunk_mb.toString()).transpose().combine(library_ch, by: 0))
    CALL_CELLS(gathered(SEGMENT.out.tallies).join(library_ch), params.shards.toString())
    droplets_ch = CALL_CELLS.out.droplets
    facts_ch = library_ch.join(droplets_ch)
    ROUTE(SEGMENT.out.segments.combine(facts_ch, by: 0), index_ch)

    // Scatter by shard of cells.
    counts_ch = CALL_CELLS.out.shards.map { meta, text -> [meta, text.trim().toInteger()] }
    shards_ch = counts_ch.flatMap { meta, count -> (0..<count).collect { shard -> [meta, shard] } }
    COLLAPSE(shards_ch.combine(gathered(ROUTE.out.routed).join(library_ch), by: 0), index_ch, bam)

    // Gather by block of the genome, over all samples.
    blocks_ch = shards_ch.count().map { shards -> 1 + shards.intdiv(shards_per_block) }
    numbers_ch = blocks_ch.flatMap { blocks -> (0..<blocks).collect { block -> [block, blocks] } }
    DISCOVER(numbers_ch, COLLAPSE.out.evidence.toSortedList(), index_ch, tolerance, discovers())
    chimeras_ch = COLLAPSE.out.molecules.map { meta, _molecules, chimeras -> [meta, chimeras] }
    discoveries_ch = DISCOVER.out.collect(sort: true)

    // Scatter by lane of short reads, then by block of loci.
    digests_ch = DIGEST(INPUTS.out.lanes_ch.filter { _lane -> discovers() }, index_ch).collect(sort: true)
    ASSEMBLE(channel.of(0..<assembly_blocks), assembly_blocks, digests_ch, discoveries_ch, COLLAPSE.out.evidence.toSortedList(), index_ch, design_ch)
    assembled_ch = ASSEMBLE.out.toSortedList()
    catalogue_ch = CATALOGUE(discoveries_ch, assembled_ch, blocks_ch, chimeras_ch.map { row -> row[1] }.toSortedList(), wanted_ch, index_ch, discovers())
    MATCH(COLLAPSE.out.molecules.combine(droplets_ch, by: 0), catalogue_ch, index_ch, tolerance)

    // Scatter by lane of short reads.
    LANE(INPUTS.out.lanes_ch, catalogue_ch, index_ch)
    FRAGMENTS(gathered(LANE.out).join(INPUTS.out.facts_ch.map { meta, _long, lanes -> [meta, lanes] }), catalogue_ch)
    short_ch = FRAGMENTS.out.join(INPUTS.out.facts_ch)
    helpers_ch = found_ch.filter { _meta, _library, _reads, lanes -> !lanes }.map { row -> [row[0], []] }.mix(FRAGMENTS.out)

    // Gather by sample.
    places_ch = gathered(MATCH.out.places)
    counted_ch = QUANTIFY(places_ch.join(gathered(MATCH.out.options)).join(facts_ch).join(helpers_ch), catalogue_ch, named_weights, named_weights ? [] : existing(params.hybrid_weights))
    alone_ch = short_ch.filter { _meta, _fragments, has_long, _lanes -> !has_long }.map { row -> [row[0], row[1]] }
    pooled_ch = counted_ch.map { meta, counted -> [meta, counted.resolve('pooled')] }.mix(alone_ch)
    ABUNDANCES(pooled_ch, catalogue_ch)
    tables_ch = ABUNDANCES.out.folder
    MATRICES(counted_ch.join(facts_ch), catalogue_ch)

    // Gather the cells of all samples, and their molecules by block of genes.
    matrices_ch = MATRICES.out.cells.toSortedList { row -> row[0].name }.filter { rows -> rows }
    CLUSTER(matrices_ch.map { rows -> rows.transpose().drop(1) }, design_ch, params.cluster_on)
    shown_ch = MATRICES.out.cells.join(counted_ch).map { row -> row[3].resolve('shown') }.collect(sort: true)
    TALLY(numbers_ch, shown_ch, catalogue_ch, manifest_ch)
    SPLICING(MATRICES.out.cells.map { row -> row[0] }, TALLY.out.collect(sort: true), CLUSTER.out.cells, design_ch)
    CONDITIONS(SPLICING.out.folder.collect(sort: true), CLUSTER.out.cells, design_ch)

    finished_ch = MATRICES.out.files.join(ABUNDANCES.out.files)
    if (discovers()) {
        PRESENCE(numbers_ch, counted_ch.map { row -> row[1].resolve('pooled') }.collect(sort: true), catalogue_ch, design_ch)
        ASSEMBLY(assembled_ch, PRESENCE.out.toSortedList(), catalogue_ch, manifest_ch, design_ch)
        FUSIONS(gathered(chimeras_ch).join(counted_ch).join(facts_ch), catalogue_ch, index_ch)
        finished_ch = finished_ch.join(FUSIONS.out.files)
        tables_ch = tables_ch.mix(FUSIONS.out.folder)
    }
    if (bam != 'none') {
        pieces_ch = counts_ch.flatMap { meta, count ->
            def pieces = Math.min(count, most_bam_pieces)
            (0..<pieces).collect { piece -> [meta, piece, pieces] }
        }
        sources_ch = gathered(COLLAPSE.out.alignments).join(places_ch).join(counted_ch).join(facts_ch)
        BAM_PIECE(pieces_ch.combine(sources_ch, by: 0), catalogue_ch, index_ch, bam)
        finished_ch = finished_ch.join(BAM(gathered(BAM_PIECE.out).join(counted_ch), bam))
    }

    // The summary marks a finished sample, so it comes last.
    ledgers_ch = gathered(ROUTE.out.ledgers).join(finished_ch.map { row -> [row[0]] })
    SUMMARY(ledgers_ch.join(gathered(COLLAPSE.out.members)).join(counted_ch).join(facts_ch), catalogue_ch, index_ch)

    COMBINE(tables_ch.collect(sort: true), design_ch)
    any_ch = pooled_ch.count().map { samples -> samples ?: error('No sample has anything to count. The tasks that ended with status 65 say why in their .command.err.') }
    TRANSCRIPTS(any_ch.combine(catalogue_ch).map { row -> row[1] }, index_ch)
}
