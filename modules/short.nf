include { fileOption ; option } from './shell'

process LANE {
    input:
    tuple val(meta), val(number), path(first, stageAs: 'first/*'), path(second, stageAs: 'second/*'), path(bam, stageAs: 'bam/*')
    path catalogue
    path index, stageAs: 'index'

    output:
    tuple val(meta), path('lanes/*')

    script:
    """
    isoweave stage lane ${fileOption('first', first)} ${fileOption('second', second)} ${fileOption('bam', bam)} \\
        --catalogue catalogue --index index --number ${number} --threads ${task.cpus} --out lanes
    """
}

process FRAGMENTS {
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
