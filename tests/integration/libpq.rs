//! TLS and passwords, beside psql on the same server and with the same environment.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    process::Command,
};

use crate::support::{Authority, JOBS, Postgres, jobweir};

fn with_tls(rule: &str) -> Postgres {
    let mut postgres = Postgres::start(JOBS);
    let folder = postgres.folder.path().to_owned();
    Authority::new(&folder, "ca").issue(&folder, "server", "localhost");
    Authority::new(&folder, "other");
    fs::set_permissions(folder.join("server.key"), Permissions::from_mode(0o600)).unwrap();
    chown(folder.join("server.key"), Some(folder.metadata().unwrap().uid()), None).unwrap();
    postgres.sql("ALTER SYSTEM SET ssl = on; ALTER SYSTEM SET ssl_cert_file = '../server.crt'; ALTER SYSTEM SET ssl_key_file = '../server.key'");
    fs::write(folder.join("data/pg_hba.conf"), format!("{rule} all all 127.0.0.1/32 md5\n")).unwrap();
    postgres.stop();
    postgres.resume();
    postgres
}

/// Gives whether both connect.
#[track_caller]
fn agree(postgres: &Postgres, url: &str, variables: &[(&str, &str)]) -> bool {
    let folder = postgres.folder.path();
    let mut psql = Command::new("psql");
    psql.env_clear().env("PATH", std::env::var("PATH").unwrap()).args(["-Xw", "-c", "SELECT 1", url]);
    let [theirs, ours] = [psql, jobweir(&["explain", "kind=table", "--connection", url])].map(|mut command| {
        command.current_dir(folder).env("HOME", folder).envs(variables.iter().copied()).output().unwrap()
    });
    assert_eq!(ours.status.success(), theirs.status.success(), "{url} with {variables:?}: {ours:?} against {theirs:?}");
    ours.status.success()
}

#[test]
fn every_sslmode_connects_exactly_where_psql_does() {
    let mut outcomes = Vec::new();
    for rule in ["hostssl", "hostnossl"] {
        let postgres = with_tls(rule);
        let url = postgres.url().replace("127.0.0.1", "localhost") + "?hostaddr=127.0.0.1";
        for mode in ["disable", "allow", "prefer", "require", "verify-ca", "verify-full", "misspelt"] {
            for root in ["ca.crt", "other.crt", "missing.crt"] {
                outcomes.push(agree(&postgres, &format!("{url}&sslmode={mode}"), &[("PGSSLROOTCERT", root)]));
            }
            agree(&postgres, &format!("{url}&sslrootcert=other.crt"), &[("PGSSLMODE", mode)]);
            agree(&postgres, &url, &[("PGSSLMODE", mode), ("PGSSLROOTCERT", "ca.crt")]);
        }
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn the_files_in_the_home_folder_count_as_they_do_for_psql() {
    let postgres = with_tls("host");
    let (folder, url) = (postgres.folder.path(), postgres.url() + "?sslmode=require");
    assert!(agree(&postgres, &url, &[]));
    fs::create_dir(folder.join(".postgresql")).unwrap();
    fs::copy(folder.join("other.crt"), folder.join(".postgresql/root.crt")).unwrap();
    assert!(!agree(&postgres, &url, &[]));

    let url = format!("postgres://reader@127.0.0.1:{}/postgres", postgres.port);
    let lines =
        format!("# mine\r\n*:*:other:*:wrong\r\n127.0.0.1:{}:*:reader:{}\r\n", postgres.port, Postgres::PASSWORD);
    fs::write(folder.join(".pgpass"), lines).unwrap();
    assert!(!agree(&postgres, &url, &[]), "others may read the file");
    fs::set_permissions(folder.join(".pgpass"), Permissions::from_mode(0o600)).unwrap();
    assert!(agree(&postgres, &url, &[]));
    assert!(!agree(&postgres, &url, &[("PGPASSWORD", "wrong")]));
    assert!(agree(&postgres, &url, &[("PGPASSWORD", Postgres::PASSWORD), ("PGPASSFILE", "missing")]));
}
