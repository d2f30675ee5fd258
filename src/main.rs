fn main() -> std::process::ExitCode {
    kr1::cli::main()
}
