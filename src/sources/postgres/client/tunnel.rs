//! TLS to Postgres. sqlx takes neither a verifier nor an open socket, so it speaks through a Unix socket that only this
//! process may connect to.

use std::{env, fs, io, path::PathBuf, process};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::{TcpStream, UnixListener},
    time::timeout,
};

use crate::{
    config::{Host, Tls},
    sources::store::{CONNECT_TIMEOUT, tls},
};

/// Its length, and the code that asks for TLS.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// Gives the folder and the port of a socket that takes one connection, or `None` if the server has no TLS.
pub(super) async fn open(host: &Host, settings: &Tls) -> io::Result<Option<(PathBuf, u16)>> {
    let name = host.ip.map_or(host.address.host.clone(), |ip| ip.to_string());
    let mut socket = TcpStream::connect((name, host.address.port)).await?;
    socket.set_nodelay(true)?;
    socket.write_all(&SSL_REQUEST).await?;
    match socket.read_u8().await? {
        b'S' => {}
        b'N' => return Ok(None),
        _ => return Err(io::Error::other("it does not answer as Postgres does, or has no connection to spare")),
    }
    let mut server = tls::connect(socket, &host.address.host, settings).await?;

    // Linux has sockets that need no file, and so no writable folder.
    let folder =
        if cfg!(target_os = "linux") { format!("\0jobweir-{:x}", fastrand::u128(..)).into() } else { env::temp_dir() };
    let port = fastrand::u16(1..);
    let path = folder.join(format!(".s.PGSQL.{port}"));
    let listener = UnixListener::bind(&path)?;
    tokio::spawn(async move {
        let ours = async {
            loop {
                let (client, _) = listener.accept().await?;
                if client.peer_cred()?.pid() == i32::try_from(process::id()).ok() {
                    return Ok::<_, io::Error>(client);
                }
            }
        };
        let accepted = timeout(CONNECT_TIMEOUT, ours).await;
        drop((listener, fs::remove_file(path)));
        if let Ok(Ok(mut client)) = accepted {
            let (mut from_client, mut to_client) = client.split();
            let (mut from_server, mut to_server) = tokio::io::split(&mut server);
            // Either end's close ends both, so that a silent server keeps no socket open.
            tokio::select! {
                _ = copy(&mut from_client, &mut to_server) => {}
                _ = copy(&mut from_server, &mut to_client) => {}
            }
        }
    });
    Ok(Some((folder, port)))
}
