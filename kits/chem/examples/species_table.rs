//! Prints a thermo.inp file in the format of the built-in table. `data/generate` runs it.

fn main() -> oarsman_chem::Result<()> {
    let files: Vec<_> = std::env::args_os().skip(1).collect();
    print!("{}", oarsman_chem::Thermo::load(&files, None)?.to_table());
    Ok(())
}
