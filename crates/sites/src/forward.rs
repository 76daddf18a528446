//! The login host's end of a tunnel. sshd usually listens for one only on loopback, out of the nodes' reach.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

pub const ANNOUNCEMENT: &str = "oarsman forwards port ";

/// With `TARGET PREFERRED`, passes connections on to port `TARGET` of loopback until stdin closes. It
/// listens on `PREFERRED` if that is free. Links are encrypted and authenticated from end to end.
pub fn forward(arguments: &[String]) -> io::Result<()> {
    let ports: Result<Vec<u16>, _> = arguments.iter().map(|port| port.parse()).collect();
    let Ok(&[target, preferred]) = ports.as_deref() else {
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "give a target port and a port to listen on",
        ));
    };
    let listener = TcpListener::bind(&[preferred, 0].map(|port| (Ipv4Addr::UNSPECIFIED, port).into())[..])?;
    writeln!(io::stdout(), "{ANNOUNCEMENT}{}", listener.local_addr()?.port())?;
    // Each worker takes two descriptors.
    let files = rustix::process::Resource::Nofile;
    let limit = rustix::process::getrlimit(files);
    let _ = rustix::process::setrlimit(files, rustix::process::Rlimit { current: limit.maximum, ..limit });
    thread::spawn(move || {
        for caller in listener.incoming() {
            if caller.and_then(|caller| thread::Builder::new().spawn(move || carry(&caller, target))).is_err()
            {
                // Out of descriptors or threads, until some link ends.
                thread::sleep(Duration::from_millis(100));
            }
        }
    });
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}

fn carry(caller: &TcpStream, target: u16) -> io::Result<()> {
    let head = TcpStream::connect((Ipv4Addr::LOCALHOST, target))?;
    let pass = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true);
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pass(caller, &head))?;
        pass(&head, caller);
        // A node that vanished would never close its side.
        caller.shutdown(Shutdown::Read)
    })
}
