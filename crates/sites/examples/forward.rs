//! A tunnel's forwarder on its own, for tests whose program is a stand-in script.

fn main() -> std::io::Result<()> {
    oarsman_sites::forward(&std::env::args().skip(1).collect::<Vec<_>>())
}
