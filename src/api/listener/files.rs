//! The ports' share of the process's open files.

use super::Protocol;
use crate::engine::service::Tuning;

/// Raises the limit on open files as far as it may, then lowers the limits on connections until half of the
/// files are left for the stores.
pub fn fit_open_files(tuning: &mut Tuning) {
    let files = rlimit::increase_nofile_limit(u64::MAX).or_else(|_| rlimit::Resource::NOFILE.get_soft());
    let Ok(files) = files else { return };
    for (protocol, most, eighths) in
        [(Protocol::Grpc, &mut tuning.most_grpc_connections, 1), (Protocol::Http, &mut tuning.most_http_connections, 3)]
    {
        let share = usize::try_from(files / 8 * eighths).unwrap_or(usize::MAX).max(1);
        if share < *most {
            *most = share;
            tracing::info!(
                limit = protocol.flag(),
                connections = share,
                files,
                "a limit is lowered to leave open files for the stores: raise ulimit -n for more"
            );
        }
    }
}
