fn main() {
    // `include_dir!` does not tell cargo about the files that it embeds.
    println!("cargo::rerun-if-changed=bundles");
    println!("cargo::rerun-if-changed=console");
}
