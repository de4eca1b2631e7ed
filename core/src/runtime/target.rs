//! Where a job's deployments run.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    deployment::{Deployment, DeploymentEnvironment, LocalDeployment},
    gateway::{JobGateway, LocalGateway},
    wiring::SingleProcess,
};
use crate::{
    base::{Executor, Result},
    graph::OperatorFactory,
    job::Job,
    state::{Checkpoint, LocalStateBackend, RecoveryOptions, StateBackend},
};

/// Gives a supervisor the state backend and the actors of each deployment.
///
/// The supervisor calls [`open`](Self::open) once. For each deployment it then calls
/// [`prepare`](Self::prepare), recovers from the backend that this returns, and calls
/// [`deploy`](Self::deploy).
#[async_trait(?Send)]
pub(crate) trait ExecutionTarget: Send {
    /// The way to the actors of whichever deployment is current.
    fn gateway(&self) -> Arc<dyn JobGateway>;

    /// Whether an [interruption](crate::ErrorKind::Interrupted) is followed by another deployment,
    /// however often it happens.
    fn can_fail_over(&self) -> bool;

    /// Takes hold of what all deployments need.
    async fn open(&mut self) -> Result {
        Ok(())
    }

    /// Fails unless a deployment could begin now. Returns that deployment's state backend, or
    /// `None` if the job keeps no state.
    fn prepare(&mut self) -> Result<Option<Arc<dyn StateBackend>>>;

    /// Starts actors that go on from the checkpoint which the backend has just recovered.
    fn deploy(
        &mut self,
        checkpoint: Option<Checkpoint>,
        options: &RecoveryOptions,
    ) -> Result<Box<dyn Deployment>>;
}

/// Runs all of a job's actors in this process, with their state in the job's state folder.
pub(super) struct LocalTarget {
    environment: DeploymentEnvironment,
    gateway: Arc<LocalGateway>,
}

impl LocalTarget {
    pub(super) fn new(
        job: Arc<Job>,
        executor: Arc<dyn Executor>,
        factories: Arc<[OperatorFactory]>,
    ) -> Self {
        Self {
            gateway: Arc::new(LocalGateway::new(job.clone())),
            environment: DeploymentEnvironment {
                job,
                executor,
                factories,
                backend: None,
                network: Arc::new(SingleProcess),
            },
        }
    }
}

#[async_trait(?Send)]
impl ExecutionTarget for LocalTarget {
    fn gateway(&self) -> Arc<dyn JobGateway> {
        self.gateway.clone()
    }

    fn can_fail_over(&self) -> bool {
        false
    }

    async fn open(&mut self) -> Result {
        if let Some(folder) = self.environment.job.plan().settings.state_dir.clone() {
            self.environment.backend = Some(Arc::new(LocalStateBackend::open(folder).await?));
        }
        Ok(())
    }

    fn prepare(&mut self) -> Result<Option<Arc<dyn StateBackend>>> {
        Ok(self.environment.backend.clone())
    }

    fn deploy(
        &mut self,
        checkpoint: Option<Checkpoint>,
        options: &RecoveryOptions,
    ) -> Result<Box<dyn Deployment>> {
        let deployment = LocalDeployment::spawn(&self.environment, checkpoint.as_ref(), options);
        self.gateway.attach(&deployment);
        Ok(Box::new(deployment))
    }
}
