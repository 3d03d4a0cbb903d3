# Writes each block of C in the given pages to FOLDER/PAGE-N.inc, where N counts from 1 in each page.
# A page's one block of CUDA goes to FOLDER/PAGE.cu.

FNR == 1 {
    page = FILENAME
    gsub(/.*\/|\.md$/, "", page)
    count = 0
}

/^```/ && output {
    close(output)
    output = ""
    next
}

/^```cuda$/ {
    output = folder "/" page ".cu"
    next
}

/^```c$/ {
    output = folder "/" page "-" ++count ".inc"
    printf "#line %d \"%s\"\n", FNR + 1, FILENAME >output
    next
}

output {
    print >output
}
