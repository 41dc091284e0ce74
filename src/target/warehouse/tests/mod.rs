mod journals;
mod replies;
