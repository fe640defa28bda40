fn main() -> std::process::ExitCode {
    seqscan::run()
}
