# The release that the benchmarks run beside today's code. CI's clone may lack its commit, and its test then skips.
release=$(sed -n 's/^RELEASE := //p' Makefile)
if git cat-file -e "$release^{commit}" 2>/dev/null; then
    make .peers/release/.installed
fi
