//! How a console is started.

use std::fmt::{self, Display};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use super::listener::Listener;
use super::{Console, Health, Service, builtin, help};
use crate::kernel::Kernel;
use crate::model::{Error, Result};
use crate::server::{Monitor, Server, bind};

/// Options for a [`Console`].
///
/// ```
/// use zookernel::Kernel;
/// use zookernel::console::{ConsoleOptions, Health};
/// use zookernel::server::Server;
///
/// let kernel = Kernel::with_manual_clock();
/// let server = Server::start(&kernel)?;
/// let console = ConsoleOptions::new()
///     .server(&server)
///     .writable(true)
///     .check("queue", || Health::Ok("0 jobs are waiting".into()))
///     .command("echo", "text", "Say it back.", |text| Ok::<_, String>(text.to_owned()))
///     .start(&kernel)?;
/// println!("telnet {} {}", console.address().ip(), console.address().port());
/// # Ok::<(), zookernel::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ConsoleOptions {
    pub(super) address: SocketAddr,
    pub(super) is_writable: bool,
    pub(super) prompt: String,
    pub(super) enabled: Option<Vec<String>>,
    pub(super) servers: Vec<Monitor>,
    pub(super) services: Vec<Service>,
    pub(super) commands: Vec<OwnCommand>,
    pub(super) checks: Vec<(String, Check)>,
}

type Check = Arc<dyn Fn() -> Health + Send + Sync>;
type Run = Arc<dyn Fn(&str) -> Result<String, String> + Send + Sync>;

/// One of the application's.
#[derive(Clone)]
pub(super) struct OwnCommand {
    pub(super) name: String,
    pub(super) arguments: String,
    pub(super) summary: String,
    pub(super) run: Run,
}

impl ConsoleOptions {
    /// A free loopback port, every command, and no `invoke` or `log` that changes anything.
    pub fn new() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            is_writable: false,
            prompt: "dubbo>".into(),
            enabled: None,
            servers: Vec::new(),
            services: builtin::services(),
            commands: Vec::new(),
            checks: Vec::new(),
        }
    }

    /// Where to listen. Port 0 picks a free one. There is no login: whoever can connect can use it.
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { address, ..self }
    }

    /// Allows `invoke` to write nodes, inject faults and call the application's [actions](Service::action), and `log`
    /// to set the level.
    pub fn writable(self, is_writable: bool) -> Self {
        Self { is_writable, ..self }
    }

    /// What follows each reply. The default is `dubbo>`, which tools for Dubbo's console wait for.
    pub fn prompt(self, prompt: &str) -> Self {
        Self { prompt: prompt.into(), ..self }
    }

    /// Disables every command but these and `exit`.
    pub fn only(self, commands: &[&str]) -> Self {
        Self { enabled: Some(commands.iter().map(|name| name.trim().to_lowercase()).collect()), ..self }
    }

    /// Shows a wire server in `ps` and `status`. This does not keep it running.
    pub fn server(mut self, server: &Server) -> Self {
        self.servers.push(server.monitor());
        self
    }

    /// Exports one of the application's services.
    pub fn service(mut self, service: Service) -> Self {
        self.services.push(service);
        self
    }

    /// Adds a command, which gets the rest of its line and returns the lines to print. An error is printed with the
    /// usage line. [`writable`](Self::writable) does not govern it, so make what changes anything an action instead.
    pub fn command<E: Display>(
        mut self,
        name: &str,
        arguments: &str,
        summary: &str,
        run: impl Fn(&str) -> Result<String, E> + Send + Sync + 'static,
    ) -> Self {
        let run = Arc::new(move |arguments: &str| run(arguments).map_err(|error| error.to_string()));
        let name = name.trim().to_lowercase();
        self.commands.push(OwnCommand { name, arguments: arguments.into(), summary: summary.into(), run });
        self
    }

    /// Adds a check to `status`.
    pub fn check(mut self, resource: &str, check: impl Fn() -> Health + Send + Sync + 'static) -> Self {
        self.checks.push((resource.into(), Arc::new(check)));
        self
    }

    /// Starts a console for `kernel`. It fails if it cannot listen, or if a name is malformed or given twice.
    pub fn start(&self, kernel: &Kernel) -> Result<Console> {
        self.check_names().map_err(Error::misuse)?;
        let listener = Listener::start(kernel, bind(self.address)?, self.clone());
        Ok(Console { listener: listener.map_err(|error| Error::cannot("start the console", &error))? })
    }

    /// The error is the refusal to print.
    pub(super) fn allow_change(&self, change: impl Display) -> Result<(), String> {
        let advice = "start it with --console-write, or ConsoleOptions::writable";
        let refusal = || format!("Refused: {change} changes state, and this console is read-only: {advice}");
        self.is_writable.then_some(()).ok_or_else(refusal)
    }

    fn check_names(&self) -> Result<(), String> {
        let commands: Vec<&str> = help::entries(self).map(|entry| entry.name).collect();
        check_distinct("command", &commands)?;
        if let Some(unknown) = self.enabled.iter().flatten().find(|name| !commands.contains(&name.as_str())) {
            return Err(format!("there is no command {unknown:?} to enable"));
        }
        check_distinct("service", &self.services.iter().map(Service::name).collect::<Vec<_>>())?;
        self.services.iter().try_for_each(|service| {
            let methods: Vec<&str> = service.methods().map(|method| method.name.as_str()).collect();
            check_distinct("method", &methods).map_err(|fault| format!("{fault}, in the service {}", service.name()))
        })
    }
}

fn check_distinct(kind: &str, names: &[&str]) -> Result<(), String> {
    names.iter().enumerate().try_for_each(|(index, name)| {
        if name.is_empty() || name.contains(|letter: char| letter.is_whitespace() || "()".contains(letter)) {
            Err(format!("{name:?} cannot be the name of a {kind}"))
        } else if names[..index].contains(name) {
            Err(format!("there is already a {kind} called {name}"))
        } else {
            Ok(())
        }
    })
}

impl Default for ConsoleOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ConsoleOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ConsoleOptions");
        fields.field("address", &self.address).field("is_writable", &self.is_writable);
        fields.field("services", &self.services).finish_non_exhaustive()
    }
}
