// The users' files, wherever they are; and the files that tasks hand on.

// A task's hash follows the order of a map's keys, so -resume needs them sorted.
def sorted(value) {
    if (value instanceof Map) {
        return new TreeMap(value.collectEntries { name, own -> [name, sorted(own)] })
    }
    return value instanceof List ? value.collect { own -> sorted(own) } : value
}

def parsed(text) {
    return sorted(new groovy.json.JsonSlurperClassic().parseText(text))
}

def factsOf(library) {
    return parsed(library.resolve('library.json').getText('UTF-8'))
}

def located(address) {
    return file(address.toString(), glob: false)
}

def realAddress(path) {
    return (path.scheme == 'file' ? path.toRealPath() : path).toUriString()
}

def namesIn(folder) {
    return folder.listFiles().toList().collectMany { path ->
        path.isDirectory() ? namesIn(path).collect { name -> path.name + '/' + name } : [path.name]
    }
}

// What there is at these addresses, as `Survey` in run/disk.py takes it.
def survey(addresses) {
    def folders = addresses.findAll { address -> located(address).isDirectory() }.collectEntries { address -> [address, namesIn(located(address))] }
    def all = addresses + folders.collectMany { address, names -> names.collect { name -> address + '/' + name } }
    def plain = all.findAll { address -> located(address).isFile() }
    return [folders: folders, files: plain.collectEntries { address -> [address, [realAddress(located(address)), located(address).size()]] }]
}

// A file to stage, or none. The shell would expand some characters of its path, so such a file gets a second name.
def staged(address) {
    if (!address) {
        return []
    }
    def path = located(address)
    def expanded = '[$*?\\[\\]{}\\p{Cntrl}]'
    if (!path.exists()) {
        error("${address} does not exist. Give the path of a file.")
    }
    if (!(path.name + realAddress(path) =~ expanded)) {
        return path
    }
    def key = [realAddress(path), path.size(), path.lastModified()].join(' ').md5()
    def other = workflow.workDir.resolve('inputs').resolve(key).resolve(path.name.replaceAll(expanded, '_'))
    if (!other.exists() || other.size() != path.size()) {
        other.parent.mkdirs()
        try {
            java.nio.file.Files.createLink(other, path.toRealPath())
        }
        catch (Exception _unlinkable) {
            located(realAddress(path)).copyTo(other)
        }
    }
    return other
}

// [meta, number, first, second, bam] for each lane of short reads.
def lanesOf(plan) {
    return plan.samples.collectMany { sample ->
        sample.lanes.withIndex().collect { lane, number -> [sample.meta, number, staged(lane.first), staged(lane.second), staged(lane.bam)] }
    }
}

def byName(paths) {
    return paths.sort(false) { path -> path.name }
}

// [meta, files] of several tasks to one for each sample, in an order that a resumed run finds again.
def gathered(files_ch) {
    return files_ch.groupTuple().map { meta, files -> [meta, byName(files.sum([]))] }
}

// The files of all tasks, whatever their sample; there may be none.
def collected(files_ch) {
    return files_ch.flatten().toSortedList()
}

// Tasks are few and large, since each starts Python and, on a cloud, copies the index.
def batches(items) {
    def tasks = (items.size() + 31).intdiv(32)
    return tasks ? items.toList().collate((items.size() + tasks - 1).intdiv(tasks)) : []
}

// spearfish's part of an index is most of it, and few stages need it.
def withoutAligner(index_ch) {
    return index_ch.map { files -> files.findAll { path -> !path.name.startsWith('spearfish') } }
}

def manifestOf(index_ch) {
    return index_ch.map { files -> files.find { path -> path.name == 'isoweave-index.json' } }
}
