fn main() -> std::process::ExitCode {
    moorage::run()
}
