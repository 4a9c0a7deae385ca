# A made-up API whose reads show less than its writes ask for.
openapi: 3.1.0
info: { title: Forge, version: "1" }
paths:
  /changes:
    post:
      operationId: openChange
      requestBody:
        content:
          application/json:
            schema:
              required: [title]
              properties:
                title: { type: string }
                head: { type: string }
                kind: { type: string }
                notify: { type: boolean }
                draft: { type: boolean, description: "Hide it. Ignored if drafts are off." }
                start_commitish: { type: string }
      responses:
        201:
          content:
            application/json:
              schema:
                properties:
                  change: { $ref: "#/components/schemas/Change" }
                  job: { type: string }
  /changes/{number}:
    parameters: [&number { name: number, in: path, required: true, schema: { type: integer } }]
    get:
      responses:
        200:
          content:
            application/json:
              schema: { properties: { change: { $ref: "#/components/schemas/Change" } } }
    patch:
      operationId: editChange
      summary: Edit a change
      requestBody:
        content:
          application/json:
            schema:
              properties:
                title: { type: [string, "null"] }
                draft: { type: boolean }
                milestone: { type: integer }
                due_date: { type: string, format: date-time }
      responses: &done { 204: { description: Done } }
  /changes/{number}/merge:
    parameters: [*number]
    get: { operationId: isMerged, responses: { 204: { description: It is }, 404: { description: It is not } } }
    post:
      operationId: merge
      summary: Merge a change
      requestBody:
        content:
          application/json:
            schema: { required: [style], properties: { style: { enum: [plain, squash] } } }
      responses: *done
  /changes/{number}/labels:
    parameters: [*number]
    get:
      responses:
        200: { content: { application/json: { schema: &people { type: array, items: { properties: { name: { type: string } } } } } } }
    post:
      operationId: addLabels
      requestBody:
        content:
          application/json:
            schema: { properties: { labels: { type: array, items: { type: string } } } }
      responses: *done
  /reviewers:
    get: { responses: { 200: { content: { application/json: { schema: *people } } } } }
    delete:
      operationId: removeReviewers
      requestBody: { content: { application/json: { schema: *people } } }
      responses: *done
  /files/{path}:
    get:
      parameters: [{ name: ref, in: query, schema: { type: string } }]
      responses:
        200: { content: { application/json: { schema: { properties: { content: { type: string }, sha: { type: string } } } } } }
    put:
      operationId: putFile
      requestBody:
        content:
          application/json:
            schema:
              required: [content]
              properties: { content: &text { type: string }, branch: *text, new_branch: *text }
      responses: *done
    delete:
      operationId: deleteFile
      requestBody:
        content:
          application/json:
            schema: { required: [sha], properties: { sha: *text, message: *text, new_branch: *text } }
      responses: *done
  /teams.json:
    get:
      responses:
        200: { content: { application/json: { schema: { type: array, items: &team { properties: { id: *text, name: *text } } } } } }
    post:
      operationId: createTeam
      requestBody: { content: { application/json: { schema: { properties: { name: *text } } } } }
      responses: *done
  /teams/{id}.json:
    get: { responses: { 200: { content: { application/json: { schema: *team } } } } }
    put:
      operationId: putTeam
      requestBody: { content: { application/json: { schema: { properties: { name: *text } } } } }
      responses: *done
    delete: { operationId: deleteTeam, responses: *done }
  /hooks/{id}:
    patch:
      operationId: editHook
      requestBody: { content: { application/json: { schema: { properties: { url: *text } } } } }
      responses: *done
components:
  schemas:
    Change:
      properties:
        number: { type: integer }
        kind: { properties: { value: { type: string }, label: { type: string } } }
        title: { type: string }
        draft: { type: boolean }
        start_commitish: { type: string }
        due_date: { type: string, format: date-time }
        milestone: { properties: { id: { type: integer } } }
        head: { properties: { ref: { type: string }, sha: { type: string } } }
