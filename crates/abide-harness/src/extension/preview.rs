//! What a call that waits for approval would write.

use std::path::PathBuf;

use abide_agent::{
    policy::Chain,
    scene::{NewFile, Preview, contain},
    tool::Approval,
};
use abide_core::Error;

use super::file_change::name_in;
use crate::handles::Harness;

/// What a call would write if it ran now.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProposedFile {
    /// The file, with links followed.
    pub path: PathBuf,
    /// Its path from the working directory, if it lies there, and otherwise the same.
    pub name: PathBuf,
    /// All that it would hold, with no secret masked.
    pub bytes: Vec<u8>,
}

impl Harness {
    /// What a call would write if it were approved now, or why it would fail. Gives nothing unless its tool
    /// [can tell](crate::Tool::previews).
    pub async fn preview(&self, approval: &Approval) -> Result<Option<Result<ProposedFile, String>>, Error> {
        let engine = self.engine();
        let settings = Chain::of(engine, approval.conversation).await?.settings();
        let selection = self.agent().extensions.select(approval.conversation.tree, &settings, engine);
        let Some(preview) = selection.tool(&approval.tool).and_then(|tool| tool.preview.clone()) else {
            return Ok(None);
        };
        let work = async {
            let place = approval.place.clone();
            let environment = self.conversation_by_id(approval.conversation).environment_in(place).await?;
            let site = Preview { environment: environment.clone(), is_shared: approval.place.shared };
            let NewFile { path, bytes } = preview(approval.arguments.clone(), site).await?;
            let path = environment.resolve(&path).await?;
            Ok(ProposedFile { name: name_in(&*environment, &path).await?, path, bytes })
        };
        contain(engine, work).await.map(Some)
    }
}
