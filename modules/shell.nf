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
