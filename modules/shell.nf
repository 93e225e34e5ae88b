// Pieces of the processes' scripts.

// Users' text, such as a sample's name, as one word of a shell command.
def quoted(text) {
    return "'" + text.toString().replace("'", "'\\''") + "'"
}

// An option with its value, or nothing if there is none.
def option(name, value) {
    return value ? "--${name}=${quoted(value)}" : ''
}

// The same for a file that is staged alone in a folder. The shell finds it there, whatever its name.
def fileOption(name, staged) {
    return staged ? "--${name} ${name}/*" : ''
}

// Text is passed between tasks as a value, so that a task is run again only if the text has changed.
def written(name, text) {
    return "printf %s ${quoted(text)} > ${name}"
}

// The options of a stage that is called for each of several items.
def forEach(name, items, workers) {
    return "--workers ${workers} " + items.collect { item -> "::: --${name} ${item}" }.join(' ')
}

// What a task writes under `results/` is published. A later task gets its part of that in an archive, since Nextflow
// does not quote all the characters of a sample's name in the paths that it stages.
def packed(archive, patterns) {
    def names = patterns.collect { pattern -> "-name '${pattern}'" }.join(' -o ')
    return "mkdir -p results; (cd results; find . ${names} | tr '\\n' '\\0' | tar --null -cf ../${archive}.tar -T -)"
}

def unpacked() {
    return 'mkdir finished; for archive in archives/*; do tar -xf "$archive" -C finished; done'
}
