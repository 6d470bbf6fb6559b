//! Tells the programs where `libduckdb.so` is, unless DuckDB is compiled into them.

fn main() {
    println!("cargo::rerun-if-env-changed=DUCKDB_LIB_DIR");
    if std::env::var_os("CARGO_FEATURE_BUNDLED").is_some() {
        return;
    }
    // The dynamic linker learns `$ORIGIN` from /proc, which a jail may lack. There the folder is /skep.
    println!("cargo::rustc-link-arg-bins=-Wl,-rpath,$ORIGIN:/skep");
    println!("cargo::rustc-link-arg-examples=-Wl,-rpath,$ORIGIN:$ORIGIN/..:/skep");
    // Only tests, which are never installed, look where the library was when they were built.
    if let Ok(folder) = std::env::var("DUCKDB_LIB_DIR") {
        println!("cargo::rustc-link-arg-tests=-Wl,-rpath,{folder}");
    }
}
