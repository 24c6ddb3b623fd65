//! Sending a request, and sending it again in another form if the server's refusal says which form it takes.

use abide_agent::{ModelError, ModelErrorKind};

use crate::{
    Api,
    http::{Events, Lesson},
    provider::Exchange,
    refused_tools,
    reply::Decoder,
};

impl<'a> Exchange<'a> {
    /// Each lesson is tried once, and the refused requests cost nothing.
    pub(crate) async fn send(&self) -> Result<(Events<'a>, Box<dyn Decoder>), ModelError> {
        let (endpoint, mut tried) = (&self.provider.endpoint, Vec::new());
        loop {
            let (post, decoder) = self.encode()?;
            let error = match endpoint.send(post).await {
                Ok(events) => return Ok((events, decoder)),
                Err(error) => error,
            };
            let Some(lesson) = self.lesson_in(&error).filter(|lesson| !tried.contains(lesson)) else {
                return Err(refused_tools::identify(error, self));
            };
            endpoint.lessons.learn(&self.request.model.id, lesson);
            tried.push(lesson);
        }
    }

    pub(crate) fn has_learned(&self, lesson: Lesson) -> bool {
        self.provider.endpoint.lessons.has(&self.request.model.id, lesson)
    }

    fn lesson_in(&self, error: &ModelError) -> Option<Lesson> {
        let is_about_form = matches!(error.kind, ModelErrorKind::Invalid | ModelErrorKind::Refused);
        Lesson::in_words(&error.message.to_lowercase()).filter(|lesson| match lesson {
            _ if !is_about_form => false,
            Lesson::NoImages => !self.request.images.is_empty(),
            Lesson::RolesAlternate | Lesson::CallsAreSigned => self.provider.api == Api::OpenAiChat,
        })
    }
}
