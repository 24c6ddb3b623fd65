//! Modules that are parsed once, though each call has a runtime of its own.

use std::sync::OnceLock;

use rquickjs::{Ctx, Function, Module, module::WriteOptions};

/// What one module's source compiles to. It must outlive the runtimes that it is declared in.
#[derive(Default)]
pub(crate) struct Bytecode(OnceLock<Vec<u8>>);

impl Bytecode {
    /// Declares the module. The source is read only the first time.
    pub(crate) fn declare<'js>(&self, ctx: &Ctx<'js>, name: &str, source: &str) -> rquickjs::Result<Module<'js>> {
        if let Some(bytes) = self.0.get() {
            #[expect(unsafe_code, reason = "QuickJS does not check bytecode")]
            // SAFETY: this same engine has written the bytes, below, and they have never left this process's memory.
            return unsafe { Module::load(ctx.clone(), bytes) };
        }
        let module = Module::declare(ctx.clone(), name, source)?;
        let bytes = module.write(WriteOptions::default())?;
        self.0.get_or_init(|| bytes);
        Ok(module)
    }
}

/// One of the harness's own modules.
pub(crate) struct OwnModule {
    name: &'static str,
    source: &'static str,
    bytecode: Bytecode,
}

impl OwnModule {
    pub(crate) const fn new(name: &'static str, source: &'static str) -> Self {
        Self { name, source, bytecode: Bytecode(OnceLock::new()) }
    }

    pub(crate) fn default_export<'js>(&'static self, ctx: &Ctx<'js>) -> rquickjs::Result<Function<'js>> {
        let (module, evaluation) = self.bytecode.declare(ctx, self.name, self.source)?.eval()?;
        evaluation.finish::<()>()?;
        module.get("default")
    }
}
