//! The iMessage channel, on a real chat.db and a stand-in `osascript`.

/// Makes a test of each case on the small schema, and an ignored one on the schemas of real Macs.
macro_rules! cases {
    ($($name:ident,)*) => {
        mod small_schema {
            $(
                #[tokio::test]
                async fn $name() {
                    let rig = &mut super::super::rig::Rig::new(super::super::mac::SCHEMA).await;
                    super::$name(rig).await;
                    rig.stop().await;
                }
            )*
        }

        mod captured_schemas {
            $(
                #[tokio::test]
                #[ignore = "needs the schemas in the folder that ABIDE_SAMPLES names"]
                async fn $name() {
                    for schema in super::super::captured::schemas() {
                        let rig = &mut super::super::rig::Rig::new(&schema).await;
                        super::$name(rig).await;
                        rig.stop().await;
                    }
                }
            )*
        }
    };
}

mod attachments;
mod bodies;
mod captured;
mod cursor;
mod mac;
mod reading;
mod rig;
mod scale;
mod self_chat;
mod sending;
