//! Kit jobs for callers who may run no command: uploads in a private folder, and jobs on them under a quota.
//!
//! A kit's route turns its typed request into a [`KitCall`]. That becomes a job of one task, which runs the worker's
//! own program in a scratch folder that holds the named uploads, and whose `out` folder comes back to the head.

mod call;
mod files;
mod jobs;
mod space;

use oarsman::model::client::Role::Kits;
use utoipa_axum::routes;

use crate::Routes;
pub use call::{FileName, KitCall, ORDER, OUT, Order};
pub use space::Quota;
pub(crate) use space::Spaces;

pub(crate) fn routes() -> Routes {
    Routes::default()
        .with(Kits, routes!(files::list_uploads))
        .with(Kits, routes!(files::upload))
        .with(Kits, routes!(files::delete_upload))
        .with(Kits, routes!(jobs::list_kit_jobs))
        .with(Kits, routes!(jobs::show_kit_job))
        .with(Kits, routes!(jobs::download))
        .with(Kits, routes!(jobs::delete_kit_job))
}
