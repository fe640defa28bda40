# The static binary and nothing else. `make image` builds both.
FROM scratch
COPY dist/seqscan /seqscan
USER 65532:65532
ENTRYPOINT ["/seqscan"]
