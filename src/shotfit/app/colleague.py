"""A page for a colleague, and their answers."""

from starlette.requests import Request

from shotfit.app.calls import calls, field_of
from shotfit.app.jobs import Job, Result, jobs_of
from shotfit.project import Answered
from shotfit.project.labels import counted


def save_page(request: Request) -> int:
    field, jobs = field_of(request), jobs_of(request)

    def work(job: Job) -> Result:
        page = jobs.new_file(
            f"{field.project.title} {'check' if field.checks.open() else 'batch'}.html"
        )
        pictures = field.save_page(page)
        job.progress()
        return Result(f"Downloaded {page.name}, with {counted(pictures, 'picture')}.", file=page)

    return jobs.start("page", "Making the page", work)


def take_answers(request: Request, upload: int, who: str) -> Answered:
    jobs = jobs_of(request)
    with jobs.plainly():
        return field_of(request).take_answers(jobs.upload(upload), who)


ROUTES = calls(save_page, take_answers)
