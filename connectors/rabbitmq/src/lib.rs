//! RabbitMQ, by AMQP 0-9-1.

mod client;
mod connector;
mod publisher;
mod repair;
mod source;
mod stream;
mod subscription;
mod transport;
